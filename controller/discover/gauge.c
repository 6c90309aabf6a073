#include "controller/discover/gauge.h"

#include "common/protocol.h"
#include "controller/discover/discovery.h"
#include "probes/histogram.h"

struct Gauge {
    ProbeSpec *spec;
    Probe *probe;
    Histogram *latencies;
    json_int_t successes, failures;
    char *failure;
};

static ProbeSpec *spec_for_url(const char *url, json_t *inside, GError **error)
{
    g_autoptr(json_t) keys =
        json_pack("{so so ss sO*}", "http", json_text(url), "rate",
                  json_sprintf("%d/s", DISCOVERY_PROBE_RATE), "timeout", "10s", "inside", inside);
    g_autoptr(Node) map = node_from_json(keys);
    return probe_spec_load(map, error);
}

bool gauge_check_url(const char *url, GError **error)
{
    g_autoptr(ProbeSpec) spec = spec_for_url(url, NULL, error);
    return spec != NULL;
}

static void gauge_on_start(void *context G_GNUC_UNUSED, uint64_t serial G_GNUC_UNUSED,
                           Instant planned G_GNUC_UNUSED)
{
}

static void gauge_on_sample(void *context, const Sample *sample)
{
    Gauge *gauge = context;
    if (sample->outcome == SAMPLE_OK) {
        gauge->successes++;
        histogram_add(gauge->latencies, sample->end - sample->start - sample->lag);
    } else if (sample->outcome == SAMPLE_FAILED) {
        gauge->failures++;
        g_free(gauge->failure);
        gauge->failure = g_strdup(sample->detail);
    }
}

Gauge *gauge_new(Loop *loop, const char *url, json_t *inside, GError **error)
{
    static const ProbeHandlers handlers = {gauge_on_start, gauge_on_sample};
    Gauge *gauge = g_new0(Gauge, 1);
    gauge->latencies = histogram_new();
    gauge->spec = spec_for_url(url, inside, error);
    gauge->probe = gauge->spec ? probe_new(loop, gauge->spec, &handlers, gauge, error) : NULL;
    if (!gauge->probe)
        g_clear_pointer(&gauge, gauge_free);
    return gauge;
}

void gauge_free(Gauge *gauge)
{
    g_clear_pointer(&gauge->probe, probe_free);
    g_clear_pointer(&gauge->spec, probe_spec_free);
    histogram_free(gauge->latencies);
    g_free(gauge->failure);
    g_free(gauge);
}

Probe *gauge_probe(const Gauge *gauge)
{
    return gauge->probe;
}

json_t *gauge_to_json(const Gauge *gauge)
{
    Duration p95 = histogram_at_rank(gauge->latencies, (gauge->successes * 95 + 99) / 100);
    return json_pack("{sI sI so? so?}", "requests", gauge->successes + gauge->failures, "failures",
                     gauge->failures, "p95",
                     gauge->successes ? json_real((double)p95 / SECOND) : NULL, "failure",
                     gauge->failure ? json_text(gauge->failure) : NULL);
}
