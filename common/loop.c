#include "common/loop.h"

Loop *loop_new(void)
{
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME |
                                      EVENT_BASE_FLAG_IGNORE_ENV);
    Loop *loop = event_base_new_with_config(config);
    event_config_free(config);
    if (!loop)
        g_error("cannot create an event loop");
    return loop;
}

void timer_set(Event *timer, Instant when)
{
    if (when == NEVER) {
        event_del(timer);
        return;
    }
    /* libevent cuts its own clock reading down to microseconds. Without the second one added
     * here, a timer could fire just before `when`. */
    Instant now = clock_now();
    int64_t microseconds = when > now ? (when - now) / MICROSECOND + 2 : 0;
    struct timeval delay = {microseconds / G_USEC_PER_SEC, microseconds % G_USEC_PER_SEC};
    event_add(timer, &delay);
}
