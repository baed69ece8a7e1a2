// The kernels, translated line by line from the Python that forestep scores and runs. The comment above each names its
// source. An array comes as a pointer, and `rows_shape1` is Python's `rows.shape[1]`.
{% if program.translator.checks_bounds %}

#include <stdlib.h>

static inline int32_t within(int32_t index, int32_t length) {
    if (index < 0 || index >= length) abort();
    return index;
}
{% endif %}

{{ program.translator.kernels }}
