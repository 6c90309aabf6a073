#include "controller/measure/series.h"

/* How long after its timeout a probe may take to report. */
#define REPORT_GRACE (2 * SECOND)

typedef struct {
    uint64_t serial;
    Observation observation;
    Duration stalled_before; /* the series' total when it started */
    char *detail;
} Request;

struct Series {
    const NamedProbe *probe;
    unsigned host;
    Instant known;   /* how far an agent has reported; NEVER for a probe of the controller */
    GTree *requests; /* by serial: Request, from the oldest that has not been released */
    Request *released;
    Request *silence; /* stands for requests that never began */
    Instant origin;
    Instant next_planned;
    Instant silent_until;
    uint64_t inflight;
    Duration start_sum; /* of those in flight, since the origin */
    Duration stalled;
};

static void request_free(Request *request)
{
    g_free(request->detail);
    g_free(request);
}

static int serial_compare(const void *first, const void *second, void *unused G_GNUC_UNUSED)
{
    uint64_t a = *(const uint64_t *)first;
    uint64_t b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

Series *series_new(const NamedProbe *probe, unsigned host, Instant first)
{
    Series *series = g_new(Series, 1);
    *series = (Series){
        .probe = probe,
        .host = host,
        .known = probe_is_reported(probe) ? first : NEVER,
        .requests = g_tree_new_full(serial_compare, NULL, NULL, (GDestroyNotify)request_free),
        .origin = first,
        .next_planned = first + (probe_is_reported(probe) ? 0 : probe->phase),
    };
    return series;
}

void series_free(Series *series)
{
    g_tree_unref(series->requests);
    g_clear_pointer(&series->released, request_free);
    g_clear_pointer(&series->silence, request_free);
    g_free(series);
}

unsigned series_host(const Series *series)
{
    return series->host;
}

void series_hear(Series *series, Instant complete)
{
    series->known = MAX(series->known, complete);
    series->next_planned = MAX(series->next_planned, complete);
}

void series_begin(Series *series, uint64_t serial, Instant planned)
{
    if (planned < series->silent_until)
        return;
    Request *request = g_new0(Request, 1);
    request->serial = serial;
    request->stalled_before = series->stalled;
    request->observation = (Observation){.start = planned,
                                         .inflight = ++series->inflight,
                                         .outstanding = true,
                                         .host = series->host};
    g_tree_insert(series->requests, &request->serial, request);
    series->start_sum += planned - series->origin;
    if (probe_is_reported(series->probe))
        series_hear(series, planned);
    else
        series->next_planned = planned + probe_interval(series->probe) - EDGE_SLACK / 2;
}

static const Observation *request_end(Series *series, Request *request, SampleOutcome outcome,
                                      const char *detail)
{
    series->inflight--;
    series->start_sum -= request->observation.start - series->origin;
    request->detail = g_strdup(detail);
    request->observation.detail = request->detail;
    request->observation.outcome = outcome;
    request->observation.outstanding = false;
    return &request->observation;
}

const Observation *series_finish(Series *series, const Sample *sample)
{
    Request *request = g_tree_lookup(series->requests, &sample->serial);
    if (!request || !request->observation.outstanding)
        return NULL;
    Observation *observation = &request->observation;
    Duration timeout = series->probe->spec->timeout;
    observation->latency = sample->end - observation->start;
    observation->lag =
        MIN(sample->lag + series->stalled - request->stalled_before, observation->latency);
    observation->inflight -= sample->outcome == SAMPLE_IDLE;
    observation->value = sample->value;
    observation->status = sample->status;
    observation->marks = sample->marks;
    observation->unanswered = sample->unanswered;
    observation->timed_out = sample->outcome == SAMPLE_FAILED && observation->latency >= timeout;
    return request_end(series, request, sample->outcome, sample->detail);
}

void series_stall(Series *series, Duration length)
{
    series->stalled += probe_is_reported(series->probe) ? 0 : length;
}

static Request *series_oldest(const Series *series)
{
    GTreeNode *node = g_tree_node_first(series->requests);
    return node ? g_tree_node_value(node) : NULL;
}

const Observation *series_expire(Series *series, Instant now)
{
    static const char why[] = "the probe fell silent";
    bool reported = probe_is_reported(series->probe);
    Instant limit = now - series->probe->spec->timeout - REPORT_GRACE;
    if (reported && series->known < now - REPORT_GRACE)
        limit = now;
    Request *oldest = series_oldest(series);
    if (oldest && oldest->observation.outstanding && oldest->observation.start < limit) {
        oldest->observation.latency = now - oldest->observation.start;
        return request_end(series, oldest, SAMPLE_MISSING, why);
    }
    if (oldest || series->silence || series->next_planned >= limit)
        return NULL;
    series->silence = g_new0(Request, 1);
    series->silence->observation = (Observation){.start = series->next_planned,
                                                 .latency = now - series->next_planned,
                                                 .outcome = SAMPLE_MISSING,
                                                 .detail = why,
                                                 .host = series->host};
    series->silent_until = series->next_planned = now;
    if (reported)
        series_hear(series, now);
    return &series->silence->observation;
}

const Observation *series_release(Series *series)
{
    g_clear_pointer(&series->released, request_free);
    Request *oldest = series_oldest(series);
    if (series->silence) {
        series->released = g_steal_pointer(&series->silence);
    } else if (oldest && !oldest->observation.outstanding) {
        g_tree_steal(series->requests, &oldest->serial);
        series->released = oldest;
    }
    return series->released ? &series->released->observation : NULL;
}

Instant series_frontier(const Series *series)
{
    const Request *next = series->silence ? series->silence : series_oldest(series);
    return next ? next->observation.start : series->next_planned;
}

uint64_t series_inflight(const Series *series)
{
    return series->inflight;
}

Duration series_total_age(const Series *series, Instant now)
{
    return (Duration)series->inflight * (MIN(now, series->known) - series->origin) -
           series->start_sum;
}

bool series_next_overdue(const Series *series, uint64_t *cursor, Duration age, Instant now,
                         Observation *found)
{
    now = MIN(now, series->known);
    Instant before = now - age;
    for (GTreeNode *node = g_tree_lower_bound(series->requests, cursor); node;
         node = g_tree_node_next(node)) {
        const Request *request = g_tree_node_value(node);
        if (request->observation.start >= before)
            return false;
        *cursor = request->serial + 1;
        if (request->observation.outstanding) {
            *found = request->observation;
            found->latency = now - found->start;
            found->lag = MIN(series->stalled - request->stalled_before, found->latency);
            return true;
        }
    }
    return false;
}
