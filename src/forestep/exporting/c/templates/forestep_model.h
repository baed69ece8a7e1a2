// The fitted model and the settings. Each array is named after its block and the kernel's parameter that takes it.

{{ memory.constants | join("\n\n") }}
