/* The `metrics` probe: a value from a service's own page of metrics. */
#include "probes/http/client.h"
#include "probes/metrics/page.h"

#define PAGE_LIMIT_MIB 8

typedef struct {
    MessageSettings message;
    Query query;
} Settings;

static const Param params[] = {
    {"metrics", &param_text, offsetof(Settings, message.url), "the page's URL",
     .flags = PARAM_REQUIRED},
    {"query", &param_query, offsetof(Settings, query),
     "name{label=\"text\"}, perhaps inside rate() or sum()", .flags = PARAM_REQUIRED},
    PARAM_INCLUDE(credential_params),
    {0},
};

typedef struct {
    const Query *query;

    /* The last good read, for a rate. */
    GHashTable *last;
    Instant asked, answered;
} Metrics;

static bool metrics_validate(void *settings, const Node *map, GError **error)
{
    return message_settings_validate(&((Settings *)settings)->message, map, "metrics", error);
}

/* The sum of what each series has gained since `last`, which may be NULL. One that is new or has
 * fallen began again from 0. */
static double series_gain(GHashTable *series, GHashTable *last, bool *fell)
{
    double sum = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, series);
    for (void *key, *value; g_hash_table_iter_next(&each, &key, &value);) {
        double now = *(const double *)value;
        const double *before = last ? g_hash_table_lookup(last, key) : NULL;
        *fell = *fell || (before && now < *before);
        sum += before && now >= *before ? now - *before : now;
    }
    return sum;
}

/* A read with nothing to compare it with is no sample at all. Nor is one that overlapped the last,
 * if the service may have answered them in the other order: that would look like a reset. */
static SampleOutcome rate_judge(Metrics *metrics, Request *request, const Reply *reply,
                                GHashTable *series)
{
    bool fell = false;
    double gain = series_gain(series, metrics->last, &fell);
    if (reply->asked <= metrics->asked || (fell && reply->asked < metrics->answered))
        return SAMPLE_IDLE;
    g_autoptr(GHashTable) last = metrics->last;
    if (last)
        request_note_value(request, gain * SECOND / (double)(reply->asked - metrics->asked));
    *metrics = (Metrics){metrics->query, g_hash_table_ref(series), reply->asked, clock_now()};
    return last ? SAMPLE_OK : SAMPLE_IDLE;
}

static SampleOutcome metrics_judge(void *context, Request *request, const Reply *reply,
                                   char **detail)
{
    Metrics *metrics = context;
    if (reply->status != 200)
        return judged(SAMPLE_MISSING, detail, "status %d", reply->status);
    if (reply->overlong)
        return judged(SAMPLE_MISSING, detail, "the page is over %d MiB", PAGE_LIMIT_MIB);

    g_autoptr(GError) error = NULL;
    bool needs_end = reply->type && g_str_has_prefix(reply->type, "application/openmetrics-text");
    g_autoptr(GHashTable) series = page_select(reply->body, needs_end, metrics->query, &error);
    if (!series)
        return judged(SAMPLE_MISSING, detail, "%s", error->message);
    if (metrics->query->rate)
        return rate_judge(metrics, request, reply, series);
    request_note_value(request, series_gain(series, NULL, &(bool){false}));
    return SAMPLE_OK;
}

static void metrics_free(void *context)
{
    g_clear_pointer(&((Metrics *)context)->last, g_hash_table_unref);
    g_free(context);
}

static void *metrics_open(Loop *loop, const ProbeSpec *spec, GError **error)
{
    const Settings *settings = spec->settings;
    Metrics *metrics = g_new0(Metrics, 1);
    metrics->query = &settings->query;
    const ReplyReader reader = {.context = metrics,
                                .body_limit = (size_t)PAGE_LIMIT_MIB << 20,
                                .is_source = true,
                                .judge = metrics_judge,
                                .free = metrics_free};
    return client_open(loop, &settings->message, &reader, error);
}

static const ProbeMethods methods = {metrics_open, client_begin, client_cancel, client_close};

const ProbeKind probe_metrics = {
    .name = "metrics",
    .summary = "takes a value from a service's own page of metrics",
    .params = params,
    .settings_size = sizeof(Settings),
    .measures = MEASURES_VALUE,
    .rate = 5,
    .timeout = SECOND,
    .validate = metrics_validate,
    .methods = &methods,
};
