{% macro naming(function, parameter, texts) %}

const char *forestep_{{ function }}_name(int32_t {{ parameter }}) {
    switch ({{ parameter }}) {
{% for text in texts %}
    case {{ loop.index0 }}: return {{ text | string }};
{% endfor %}
    default: return "";
    }
}
{% endmacro %}
// The names of things, and the reasons in words.

#include "forestep.h"
{{ naming("stream", "stream", names.streams | map("last")) -}}
{{ naming("sensor", "sensor", names.sensors | map("last")) -}}
{{ naming("output", "output", names.outputs | map("last")) -}}
{% if controller %}
{{ naming("joint", "joint", names.joints | map("last")) -}}
{{ naming("state", "state", names.states | map("last") | map(attribute="name") | map("lower")) -}}
{% endif %}

int32_t forestep_channel_count(int32_t stream) {
    return {% for stream in program.streams %}stream == {{ loop.index0 }} ? {{ stream.channels }} : {% endfor %}0;
}

float forestep_rate_hz(int32_t stream) {
    return {% for stream in program.streams %}stream == {{ loop.index0 }} ? {{ stream.rate_hz | number }} : {% endfor %}0;
}

const char *forestep_channel_name(int32_t stream, int32_t channel) {
{% for channels in names.channels %}
    switch (stream == {{ loop.index0 }} ? channel : -1) {
{% for identifier, name in channels %}
    case {{ identifier }}: return {{ name | string }};
{% endfor %}
    default: break;
    }
{% endfor %}
    return "";
}

const char *forestep_class_name(int32_t output, int32_t choice) {
{% for output in model.outputs %}
    switch (output == {{ names.outputs[loop.index0][0] }} ? choice : -1) {
{% for name in output.classes %}
    case {{ loop.index0 }}: return {{ name | string }};
{% endfor %}
    default: break;
    }
{% endfor %}
    return "";
}

typedef struct {
    char *text;
    size_t size, length;
} Line;

static void append(Line *line, const char *words) {
    while (*words && line->length + 1 < line->size) line->text[line->length++] = *words++;
    line->text[line->length] = '\0';
}

static void say(Line *line, const char *about, const char *words) {
    append(line, line->length ? "; " : "");
    append(line, about);
    append(line, *about ? ": " : "");
    append(line, words);
}

static void say_faults(Line *line, const char *about, int32_t bits) {
{% for name, fault in names.faults if fault.reasons %}
    if (bits & {{ name }}) say(line, about, {{ fault.reasons[0] | string }});
{% endfor %}
}
{% if controller %}

static void say_reasons(Line *line, const char *about, int32_t bits) {
{% for name, _, words in names.reasons %}
    if (bits & {{ name }}) say(line, about, {{ words | string }});
{% endfor %}
}
{% endif %}

void forestep_describe(const forestep_command *command, char *text, size_t size) {
    Line line = {text, size, 0};
    if (!size) return;
    append(&line, "");
{% if controller %}
    for (int32_t i = 0; i < FORESTEP_STREAMS; i++) {
        say_reasons(&line, {{ "forestep_stream_name(i)" if program.is_joined else '"input"' }}, command->stream_reasons[i]);
    }
    for (int32_t i = 0; i < FORESTEP_SENSORS; i++) say_faults(&line, forestep_sensor_name(i), command->sensor_faults[i]);
    say_reasons(&line, "", command->reasons & ~FORESTEP_REASON_NO_INPUT);
    for (int32_t i = 0; i < FORESTEP_JOINTS; i++) say_reasons(&line, forestep_joint_name(i), command->joint_reasons[i]);
{% else %}
    for (int32_t i = 0; i < FORESTEP_SENSORS; i++) say_faults(&line, forestep_sensor_name(i), command->intent.faults[i]);
{% endif %}
}
