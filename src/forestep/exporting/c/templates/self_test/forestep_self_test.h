// Replays test vectors, and compares the results with Python's. Run it on your own board, built with your own compiler
// and options, before anyone wears the device. Include this file in one source file. It drives no motor.

#ifndef FORESTEP_SELF_TEST_H
#define FORESTEP_SELF_TEST_H

#include <math.h>

#include "../forestep.h"
#include "forestep_vectors.h"

typedef struct {
    bool passed;
    int32_t agreed, checks;
} forestep_test_result;

static inline bool forestep_all_near(const float *found, const float *wanted, int32_t count, float tolerance) {
    for (int32_t i = 0; i < count; i++) {
        const bool near_enough = fabsf(found[i] - wanted[i]) <= tolerance * fmaxf(fabsf(wanted[i]), 1.0f);
        if (!near_enough && !(isnan(found[i]) && isnan(wanted[i]))) return false;
    }
    return true;
}

// It uses `state`, and leaves it as `forestep_init` does.
static inline forestep_test_result forestep_self_test(forestep_state *state) {
    forestep_test_result result = {false, 0, 0};
    const float *sample = forestep_test_values;
    forestep_init(state);
{% if controller %}
    forestep_confirm_sides(state);
{% endif %}
    for (int32_t i = 0; result.checks < FORESTEP_TEST_CHECKS; i++) {
        const int32_t stream = forestep_test_streams[i], check = result.checks;
        const forestep_command command = forestep_push(state, stream, sample, forestep_test_times_us[i]);
        sample += forestep_channel_count(stream);
        if (i != forestep_test_checked[check]) continue;
        const float *scores = forestep_test_scores + check * FORESTEP_SCORES;
        bool agrees = forestep_all_near(command.intent.scores, scores, FORESTEP_SCORES, 0.02f);
{% if controller %}
        const float *torques = forestep_test_torques + check * FORESTEP_JOINTS;
        agrees = agrees && command.state == forestep_test_states[check];
        agrees = agrees && forestep_all_near(command.torque_nm, torques, FORESTEP_JOINTS, 0.02f);
{% endif %}
        result.agreed += agrees;
        result.checks++;
    }
    // Python computes in float64, so now and then a value falls on the other side of a tree's threshold.
    result.passed = 10 * result.agreed >= 9 * result.checks;
    forestep_init(state);
    return result;
}

#endif
