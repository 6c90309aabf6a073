#include "agent/scout.h"

#include "agent/locator.h"
#include "common/protocol.h"
#include "probes/parcel.h"

#define REPORT_INTERVAL (20 * MILLISECOND)
#define IDLE_REPORT_INTERVAL (100 * MILLISECOND)

typedef struct {
    Loop *loop;
    Channel *channel;
    Worker *worker;
    Event *reporting, *locating;
    ProbeSpec *spec;
    Probe *probe;
    Instant origin, reported;
    json_t *events;
    uint64_t outstanding;

    Locator *locator;
    json_t *located; /* the worker's answer */
    bool asking;
} Scout;

static void scout_look(void *context, GError **error)
{
    Scout *scout = context;
    scout->located = locator_look(scout->locator, error);
}

static void scout_on_located(void *context, const GError *error)
{
    Scout *scout = context;
    g_autoptr(json_t) located = g_steal_pointer(&scout->located);
    Whereabouts whereabouts = whereabouts_read(located, error);
    scout->asking = false;
    probe_located(scout->probe, &whereabouts);
    if (probe_is_inside(scout->spec))
        timer_set(scout->locating, clock_now() + PROBE_LOCATE_INTERVAL);
}

static void scout_locate(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Scout *scout = context;
    if (!scout->asking)
        worker_submit(scout->worker, scout_look, scout_on_located, scout);
    scout->asking = true;
}

static void scout_on_start(void *context, uint64_t serial, Instant planned)
{
    Scout *scout = context;
    scout->outstanding++;
    json_array_append_new(scout->events, json_pack("[II]", (json_int_t)serial,
                                                   (json_int_t)(planned - scout->origin)));
    if (scout->spec->kind->target)
        timer_set(scout->locating, 0);
}

static void scout_on_sample(void *context, const Sample *sample)
{
    Scout *scout = context;
    scout->outstanding--;
    json_array_append_new(scout->events, sample_pack(sample));
}

static void scout_report(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Scout *scout = context;
    Instant now = clock_now();
    timer_set(scout->reporting, now + REPORT_INTERVAL);
    if (json_array_size(scout->events) == 0 && scout->outstanding == 0 &&
        now - scout->reported < IDLE_REPORT_INTERVAL)
        return;
    Instant complete = MIN(now, probe_next_start(scout->probe));
    channel_send(scout->channel,
                 json_pack("{ss sI sI so}", "type", "samples", "now",
                           (json_int_t)(now - scout->origin), "complete",
                           (json_int_t)(complete - scout->origin), "events", scout->events));
    scout->events = json_array();
    scout->reported = now;
}

static bool scout_find_target(Scout *scout, GError **error)
{
    scout->worker = worker_new(scout->loop, error);
    scout->locator = scout->worker ? locator_new(scout->spec->target, error) : NULL;
    scout->located = scout->locator ? locator_look(scout->locator, error) : NULL;
    if (!scout->located)
        return false;
    const char *absent = whereabouts_read(scout->located, NULL).absent;
    if (absent && probe_is_inside(scout->spec))
        return raise_error(error, ERROR_REFUSED, "it cannot run inside its target: %s", absent);
    return true;
}

/* A dry run has no credentials, and opens only a probe that needs none. */
static bool scout_open(Scout *scout, const json_t *order, GError **error)
{
    static const ProbeHandlers handlers = {scout_on_start, scout_on_sample};
    bool dry_run = json_is_true(json_object_get(order, "dry_run"));
    scout->spec = (dry_run ? probe_peek : probe_unpack)(order, error);
    if (!scout->spec || (scout->spec->target && !scout_find_target(scout, error)))
        return false;
    if (dry_run && !scout->spec->kind->offline)
        return true;
    scout->probe = probe_new(scout->loop, scout->spec, &handlers, scout, error);
    if (!scout->probe || dry_run)
        return scout->probe;
    if (scout->located)
        scout_on_located(scout, NULL);
    scout->origin = clock_now();
    probe_start(scout->probe, scout->origin + CLAMP(message_integer(order, "phase"), 0, 24 * HOUR));
    timer_set(scout->reporting, 0);
    return true;
}

static void scout_on_message(void *context, const json_t *order)
{
    Scout *scout = context;
    g_autoptr(GError) error = NULL;
    json_t *ready = json_pack("{ss}", "type", "ready");
    if (!scout_open(scout, order, &error))
        message_set_error(ready, error);
    channel_send(scout->channel, ready);
}

/* The kernel ends what a `command` probe has started. */
static void scout_on_closed(void *context G_GNUC_UNUSED, const char *reason G_GNUC_UNUSED)
{
    _exit(0);
}

void scout_main(void)
{
    static const ChannelHandlers handlers = {scout_on_message, scout_on_closed};
    Scout scout = {.loop = loop_new(), .events = json_array()};
    scout.reporting = evtimer_new(scout.loop, scout_report, &scout);
    scout.locating = evtimer_new(scout.loop, scout_locate, &scout);
    scout.channel = channel_new(scout.loop, STDIN_FILENO, &handlers, &scout);
    event_base_dispatch(scout.loop);
    _exit(1);
}
