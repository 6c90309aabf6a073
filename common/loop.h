/* Event loops and timers, on libevent. */
#pragma once

#include <event2/event.h>

#include "common/cleanup.h"
#include "common/clock.h"

typedef struct event_base Loop;
typedef struct event Event;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Loop, event_base_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Event, event_free)

/* With precise timers, and no cached time. */
Loop *loop_new(void);

/* Makes a timer event fire at `when`, in place of any earlier setting. NEVER cancels it. */
void timer_set(Event *timer, Instant when);
