#include "controller/model/condition.h"

#include <math.h>

#include "common/suggest.h"

/* Keeps 1 / (1 - 0.999) from rounding up to 1001. */
#define ROUNDING_SLACK 1e-6

/* An abort rule with `control` wants this many samples on a side, in a window with room to spare.
 */
#define CONTRAST_SAMPLES 5
#define CONTRAST_ROOM 1.25

static const struct {
    const char *name;
    Metric metric;
    Unit unit;
} metrics[] = {
    {"success", METRIC_SUCCESS, UNIT_SHARE},    {"errors", METRIC_ERRORS, UNIT_SHARE},
    {"failures", METRIC_FAILURES, UNIT_NUMBER}, {"count", METRIC_COUNT, UNIT_NUMBER},
    {"rate", METRIC_RATE, UNIT_RATE},           {"mean", METRIC_MEAN, UNIT_DURATION},
    {"max", METRIC_PERCENTILE, UNIT_DURATION},  {"value", METRIC_VALUE, UNIT_NUMBER},
    {"inflight", METRIC_INFLIGHT, UNIT_NUMBER},
};

static const struct {
    const char *name;
    unsigned accepts;
} operators[] = {
    {"<", ORDER_LESS},    {"<=", ORDER_LESS | ORDER_EQUAL},
    {">", ORDER_GREATER}, {">=", ORDER_GREATER | ORDER_EQUAL},
    {"==", ORDER_EQUAL},  {"!=", ORDER_LESS | ORDER_GREATER},
};

/* The groups of a match, of which the first is the whole text; or NULL. */
static char **text_match(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch_all(match) : NULL;
}

NamedProbe *probe_find(GHashTable *probes, const char *name, GError **error)
{
    NamedProbe *probe = g_hash_table_lookup(probes, name);
    if (probe)
        return probe;
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(probes, NULL);
    g_autofree char *hint = names[0] ? suggest_name(name, names) : g_strdup("; there are none");
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "unknown probe '%s'%s", name, hint);
    return NULL;
}

static bool parse_percentile(Condition *condition, const char *name, GError **error)
{
    char *end = NULL;
    double percent = g_ascii_strtod(name + 1, &end);
    if (*end || percent / 100 <= 0 || percent > 100)
        return raise_error(error, ERROR_INVALID,
                           "'%s' is not a percentile; write one such as p50, p99 or p99.9", name);
    condition->metric = METRIC_PERCENTILE;
    condition->unit = UNIT_DURATION;
    condition->quantile = percent / 100;
    return true;
}

static bool parse_metric(Condition *condition, const char *name, GError **error)
{
    if (name[0] == 'p' && g_ascii_isdigit(name[1]))
        return parse_percentile(condition, name, error);
    const char *names[G_N_ELEMENTS(metrics) + 2] = {[G_N_ELEMENTS(metrics)] = "p95"};
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++) {
        names[i] = metrics[i].name;
        if (g_str_equal(name, names[i])) {
            condition->metric = metrics[i].metric;
            condition->unit = metrics[i].unit;
            condition->quantile = 1;
            return true;
        }
    }
    g_autofree char *hint = suggest_name(name, names);
    return raise_error(error, ERROR_INVALID, "unknown metric '%s'%s", name, hint);
}

static bool check_measured(const Condition *condition, const char *metric, GError **error)
{
    const ProbeKind *kind = condition->probe->spec->kind;
    unsigned needed = condition->metric == METRIC_VALUE ? MEASURES_VALUE : MEASURES_REQUESTS;
    if (condition->probe->spec->measures & needed)
        return true;
    return raise_error(error, ERROR_INVALID,
                       "'%s' has no metric '%s': %s probes do not measure it%s",
                       condition->probe->name, metric, kind->name,
                       kind->gives_value ? ", unless they have the key 'value'" : "");
}

static bool parse_operator(Condition *condition, const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        if (g_str_equal(name, operators[i].name)) {
            condition->accepts = operators[i].accepts;
            return true;
        }
    }
    return raise_error(error, ERROR_INVALID,
                       "unknown operator '%s'; use <, <=, >, >=, == or !=", name);
}

static bool parse_value(Condition *condition, const char *text, GError **error)
{
    condition->relative = g_str_has_suffix(text, "baseline");
    condition->control = g_str_has_suffix(text, "control");
    if (!condition->relative && !condition->control)
        return units_parse(condition->unit, text, &condition->value, error);
    g_auto(GStrv) parts = text_match("^(?:(\\d*\\.?\\d+) ?[x×] ?)?(?:baseline|control)$", text);
    if (!parts)
        return raise_error(error, ERROR_INVALID,
                           "cannot read '%s'; write a multiple such as '2x %s'", text,
                           condition->control ? "control" : "baseline");
    if (condition->control && !condition->probe->hosts)
        return raise_error(error, ERROR_INVALID,
                           "'control' compares the hosts of a probe, and '%s' has no 'hosts'",
                           condition->probe->name);
    return units_parse(UNIT_NUMBER, parts[1] ?: "1", &condition->value, error);
}

static bool parse_window(Condition *condition, const char *text, GError **error)
{
    double window = 0;
    if (!units_parse(UNIT_DURATION, text, &window, error))
        return false;
    condition->window = (Duration)window;
    if (condition->window < MILLISECOND)
        return raise_error(error, ERROR_INVALID, "a window must be at least 1ms long");
    if (probe_requests_in(condition->probe, condition->window) > WINDOW_MAX_SAMPLES)
        return raise_error(error, ERROR_INVALID,
                           "this window would hold more than %d samples; shorten it, or lower "
                           "the probe's rate",
                           WINDOW_MAX_SAMPLES);
    return true;
}

static bool parse_parts(Condition *condition, GHashTable *probes, GError **error)
{
    enum { PROBE = 1, METRIC, OPERATOR, VALUE, WINDOW };
    g_auto(GStrv) parts =
        text_match("^([\\w-]+)\\.([\\w.]+) ?([<>=!≤≥≠]++) ?(.+?)(?: over (.+))?$", condition->text);
    if (!parts)
        return raise_error(error, ERROR_INVALID,
                           "expected PROBE.METRIC OP VALUE [over WINDOW], such as "
                           "'checkout.p95 < 200ms'");
    condition->probe = probe_find(probes, parts[PROBE], error);
    return condition->probe && parse_metric(condition, parts[METRIC], error) &&
           check_measured(condition, parts[METRIC], error) &&
           parse_operator(condition, parts[OPERATOR], error) &&
           parse_value(condition, parts[VALUE], error) &&
           (!parts[WINDOW] || parse_window(condition, parts[WINDOW], error));
}

static char *spaces_squeeze(const char *text)
{
    g_autoptr(GRegex) spaces = g_regex_new("\\s+", 0, 0, NULL);
    return g_strstrip(g_regex_replace_literal(spaces, text, -1, 0, " ", 0, NULL));
}

Condition *condition_parse(const Node *node, GHashTable *probes, GError **error)
{
    g_autoptr(Condition) condition = g_new0(Condition, 1);
    condition->node = node_copy(node);
    if (node->kind == NODE_MAP) {
        node_set_error(error, node,
                       "expected a condition, such as 'checkout.p95 < 200ms'; a pattern "
                       "check belongs in a step's 'expect'");
        return NULL;
    }
    g_autofree char *text = g_utf8_make_valid(node->kind == NODE_SCALAR ? node->text : "", -1);
    condition->text = spaces_squeeze(text);
    if (!parse_parts(condition, probes, error)) {
        node_locate_error(error, node);
        return NULL;
    }
    return g_steal_pointer(&condition);
}

void condition_free(Condition *condition)
{
    g_free(condition->text);
    node_free(condition->node);
    g_free(condition);
}

char *condition_metric_name(const Condition *condition)
{
    if (condition->metric == METRIC_PERCENTILE && condition->quantile < 1)
        return g_strdup_printf("p%g", condition->quantile * 100);
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(metrics) && metrics[i].metric != condition->metric)
        i++;
    return g_strdup(metrics[i].name);
}

const char *condition_operator_name(const Condition *condition)
{
    size_t i = 0;
    while (i + 1 < G_N_ELEMENTS(operators) && operators[i].accepts != condition->accepts)
        i++;
    return operators[i].name;
}

bool metric_is_latency(Metric metric)
{
    return metric == METRIC_MEAN || metric == METRIC_PERCENTILE;
}

bool metric_is_level(Metric metric)
{
    return metric == METRIC_VALUE || metric == METRIC_INFLIGHT;
}

bool metric_is_volume(Metric metric)
{
    return metric == METRIC_COUNT || metric == METRIC_RATE || metric == METRIC_FAILURES;
}

uint64_t condition_samples_needed(const Condition *condition, double limit)
{
    double rarest = 0;
    if (condition->metric == METRIC_PERCENTILE)
        rarest = 1 - condition->quantile;
    else if (condition->metric == METRIC_SUCCESS)
        rarest = 1 - limit;
    else if (condition->metric == METRIC_ERRORS)
        rarest = limit;
    return rarest > 0 ? (uint64_t)fmin(ceil(1 / rarest * (1 - ROUNDING_SLACK)), 1e15) : 1;
}

uint64_t condition_contrast_samples(const Condition *condition)
{
    if (metric_is_level(condition->metric) || metric_is_volume(condition->metric))
        return 1;
    uint64_t wanted = MAX(condition_samples_needed(condition, NAN), CONTRAST_SAMPLES);
    if (!condition->window || probe_is_passive(condition->probe->spec))
        return wanted;
    /* A rule that could never gather enough would never trip. */
    double room = probe_requests_in(condition->probe, condition->window) / CONTRAST_ROOM;
    return (uint64_t)fmax(fmin((double)wanted, room), 1);
}

Duration condition_test_window(const Condition *condition)
{
    return condition->window || condition->control ? condition->window
                                                   : metric_is_level(condition->metric);
}

Duration condition_abort_window(const Condition *condition)
{
    Duration window = condition_test_window(condition);
    double samples = condition->control ? (double)condition_contrast_samples(condition) : 0;
    double gathering = fmin(samples * CONTRAST_ROOM / condition->probe->spec->rate, 86400) * SECOND;
    return window ? window : MAX(probe_default_window(condition->probe), (Duration)gathering);
}

Duration probe_interval(const NamedProbe *probe)
{
    return llround(SECOND / probe->spec->rate);
}

Duration probe_default_window(const NamedProbe *probe)
{
    return MAX(SECOND, 10 * probe_interval(probe));
}

double probe_requests_in(const NamedProbe *probe, Duration span)
{
    return probe->spec->rate * (double)span / SECOND;
}
