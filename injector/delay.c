#include "injector/delay.h"

const Param delay_params[] = {
    {"delay", &param_duration, offsetof(Delay, delay), "how long each is held",
     .flags = PARAM_REQUIRED | PARAM_RAMP, .maximum = LONGEST_DELAY},
    {"jitter", &param_duration, offsetof(Delay, jitter), "how far that varies, either way",
     .flags = PARAM_RAMP, .maximum = LONGEST_DELAY},
    {0},
};

bool delay_check(const Delay *delay, const Node *step, GError **error)
{
    return delay->delay.from + delay->delay.to + delay->jitter.from + delay->jitter.to > 0 ||
           node_fail(error, node_get(step, "delay"), "a delay of nothing is no fault");
}

Duration delay_draw(const Delay *delay, double progress, GRand *random)
{
    double drawn = ramp_at(delay->delay, progress) +
                   ramp_at(delay->jitter, progress) * g_rand_double_range(random, -1, 1);
    return (Duration)MAX(drawn, 0);
}
