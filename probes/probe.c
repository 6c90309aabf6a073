/* The scheduler: starts requests on time, times them out, and knows which delays are its own. */
#include <math.h>

#include "common/protocol.h"
#include "probes/methods.h"
#include "probes/net/sockets.h"

/* Requests begun or timed out in one turn of the loop, which an abort may be waiting for. */
#define BATCH 16

/* A timer that is later than this was held up by a stall of the process, not by ordinary jitter. */
#define STALL (10 * MILLISECOND)

#define BEHIND "Squall could not keep the probe's schedule"

struct Probe {
    const ProbeSpec *spec;
    ProbeHandlers handlers;
    void *context;
    void *state;
    Sockets sockets;
    Event *timer;
    Instant first;
    uint64_t slot, serial; /* of the next request; slots are skipped after a stall */
    GQueue outstanding;    /* Request, oldest first, and so in order of deadline */
    Instant due;           /* when the timer should fire, or when a stall was last counted */
    Duration stalled;      /* in total */
};

struct Request {
    Probe *probe;
    GList link;
    Sample sample;
    Duration stalled_before;
    bool replied;
    void *work;
};

Instant probe_next_start(const Probe *probe)
{
    return probe->first + llround((double)probe->slot * SECOND / probe->spec->rate);
}

static Instant probe_next_deadline(const Probe *probe)
{
    if (!probe->outstanding.head)
        return NEVER;
    const Request *oldest = probe->outstanding.head->data;
    return oldest->sample.start + probe->spec->timeout;
}

/* Reads the clock, and counts the time for which the loop did not run. */
static Instant probe_now(Probe *probe)
{
    Instant now = clock_now();
    if (now - probe->due > STALL) {
        probe->stalled += now - probe->due;
        probe->due = now;
    }
    return now;
}

/* Whether Squall has used up so much of the request's time that the service cannot be blamed. */
static bool request_was_starved(const Request *request)
{
    const Probe *probe = request->probe;
    Duration own = request->sample.lag + probe->stalled - request->stalled_before;
    return own > probe->spec->timeout / 2;
}

void request_note_reply(Request *request)
{
    request->replied = true;
}

void request_note_status(Request *request, int status, uint32_t marks)
{
    request->sample.status = status;
    request->sample.marks = marks;
}

void request_note_value(Request *request, double value)
{
    request->sample.value = value;
}

int request_socket(Request *request, int domain, int type, const char **obstacle)
{
    return sockets_make(&request->probe->sockets, domain, type, obstacle);
}

void request_finish(Request *request, SampleOutcome outcome, const char *detail)
{
    Probe *probe = request->probe;
    Sample sample = request->sample;
    sample.end = probe_now(probe);
    sample.outcome = outcome;
    sample.detail = detail;
    if (outcome != SAMPLE_MISSING && sample.end - sample.start >= probe->spec->timeout) {
        const char *excuse = request_was_starved(request) ? BEHIND : probe->spec->kind->silence;
        sample.outcome = excuse ? SAMPLE_MISSING : SAMPLE_FAILED;
        sample.detail = excuse ? excuse : "timeout";
        sample.value = NAN;
    }
    sample.unanswered = sample.outcome == SAMPLE_FAILED && !request->replied;
    g_queue_unlink(&probe->outstanding, &request->link);
    g_free(request);
    probe->handlers.on_sample(probe->context, &sample);
}

static Request *request_new(Probe *probe, Instant now)
{
    Request *request = g_new0(Request, 1);
    Instant start = probe_next_start(probe);
    request->probe = probe;
    request->sample =
        (Sample){.serial = probe->serial++, .start = start, .lag = now - start, .value = NAN};
    request->stalled_before = probe->stalled;
    request->link.data = request;
    g_queue_push_tail_link(&probe->outstanding, &request->link);
    probe->slot++;
    probe->handlers.on_start(probe->context, request->sample.serial, start);
    return request;
}

static void probe_begin_next(Probe *probe, Instant now)
{
    Request *request = request_new(probe, now);
    const char *obstacle = NULL;
    if (request_was_starved(request)) {
        /* One sample stands for the whole backlog: sending it now would be a burst. */
        uint64_t passed = (uint64_t)((double)(now - probe->first) * probe->spec->rate / SECOND);
        probe->slot = MAX(probe->slot, passed + 1);
        obstacle = BEHIND;
    } else if (probe->outstanding.length > PROBE_MAX_OUTSTANDING) {
        obstacle = "Squall has too many requests outstanding";
    } else {
        request->work = probe->spec->kind->methods->begin(probe->state, request, &obstacle);
    }
    if (!request->work)
        request_finish(request, SAMPLE_MISSING, obstacle);
}

static void probe_expire_oldest(Probe *probe)
{
    Request *request = g_queue_peek_head(&probe->outstanding);
    probe->spec->kind->methods->cancel(probe->state, request->work);
    request_finish(request, SAMPLE_FAILED, "timeout");
}

/* While requests are outstanding the timer also fires in between, so that a stall is noticed. */
static void probe_arm(Probe *probe)
{
    Instant now = probe_now(probe);
    Instant next = MIN(probe_next_start(probe), probe_next_deadline(probe));
    if (probe->outstanding.length > 0)
        next = MIN(next, now + MAX(probe->spec->timeout / 8, STALL));
    probe->due = MAX(next, now);
    timer_set(probe->timer, next);
}

static void probe_on_timer(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short events, void *data)
{
    Probe *probe = data;
    Instant now = probe_now(probe);
    for (int i = 0; i < BATCH && probe_next_deadline(probe) <= now; i++)
        probe_expire_oldest(probe);
    for (int i = 0; i < BATCH && probe_next_start(probe) <= now; i++)
        probe_begin_next(probe, probe_now(probe));
    probe_arm(probe);
}

Probe *probe_new(Loop *loop, const ProbeSpec *spec, const ProbeHandlers *handlers, void *context,
                 GError **error)
{
    void *state = spec->kind->methods->open(loop, spec, error);
    if (!state)
        return NULL;
    Probe *probe = g_new0(Probe, 1);
    *probe = (Probe){
        .spec = spec, .handlers = *handlers, .context = context, .state = state, .due = NEVER};
    sockets_init(&probe->sockets, spec);
    probe->timer = evtimer_new(loop, probe_on_timer, probe);
    return probe;
}

void probe_start(Probe *probe, Instant first)
{
    probe->first = first;
    probe_arm(probe);
}

Whereabouts whereabouts_read(const json_t *reply, const GError *error)
{
    if (error)
        return (Whereabouts){.processes = -1, .absent = error->message};
    const json_t *netns = json_object_get(reply, "netns");
    const char *path = json_string_value(json_object_get(netns, "path"));
    return (Whereabouts){message_integer(reply, "processes"), path,
                         (ino_t)message_integer(netns, "inode"),
                         path ? NULL : message_text(netns, "absent")};
}

void probe_located(Probe *probe, const Whereabouts *whereabouts)
{
    if (probe_is_inside(probe->spec))
        sockets_move(&probe->sockets, whereabouts);
    else
        probe->spec->kind->located(probe->state, whereabouts);
}

void probe_free(Probe *probe)
{
    if (!probe)
        return;
    const ProbeMethods *methods = probe->spec->kind->methods;
    for (GList *link; (link = g_queue_pop_head_link(&probe->outstanding));) {
        g_autofree Request *request = link->data;
        methods->cancel(probe->state, request->work);
    }
    methods->close(probe->state);
    sockets_clear(&probe->sockets);
    event_free(probe->timer);
    g_free(probe);
}
