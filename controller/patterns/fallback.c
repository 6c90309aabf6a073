#include <math.h>

#include "common/http.h"
#include "controller/patterns/evidence.h"

/* The real answer is back once it has been given so many times in a row, over so long. */
#define PROOF_REQUESTS 3
#define PROOF_TIME (500 * MILLISECOND)

/* Of the baseline's answers, the most that may look degraded. */
#define MOST_BEFORE 0.05

#define FIRST_ERROR_STATUS 400

typedef struct {
    ProbeChoice probe;
    GRegex *body, *header;
    double share;
    Duration back_within;
    uint32_t mark; /* its bit in a request's marks */
} Settings;

/* From `Name`, `Name: PATTERN` or {Name: PATTERN} to a pattern for a header's line. */
static bool header_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                         GError **error)
{
    const Node *only =
        node->kind == NODE_MAP && node->children->len == 1 ? node->children->pdata[0] : NULL;
    const Node *text = only ? only : node;
    g_autofree char *line = only && only->text ? g_strconcat(only->key->text, ":", only->text, NULL)
                                               : g_strdup(text->text);
    g_auto(GStrv) parts = g_strsplit(line ? line : "", ":", 2);
    if (!parts[0] || !http_is_token(parts[0]))
        return node_fail(error, node, "expected one header, such as X-Stale or 'X-Source: cache'");
    g_autofree char *name = g_regex_escape_string(parts[0], -1);
    g_autofree char *pattern =
        g_strdup_printf("^(?i:%s):.*(?:%s)", name, parts[1] ? g_strstrip(parts[1]) : "");
    *(GRegex **)value = g_regex_new(pattern, 0, 0, error);
    return *(GRegex **)value || node_locate(error, node);
}

static void header_clear(const Param *param, void *value)
{
    param_regex.clear(param, value);
}

static const ParamType param_header = {"'NAME: REGEX'", sizeof(GRegex *), header_parse, NULL,
                                       header_clear};

static const Param params[] = {
    {"probe", &param_probe, offsetof(Settings, probe), "the probe that acts as a client",
     .flags = PARAM_REQUIRED},
    {"body", &param_regex, offsetof(Settings, body),
     .help = "what a degraded answer's body matches"},
    {"header", &param_header, offsetof(Settings, header),
     .help = "a header that a degraded answer has"},
    {"share", &param_share, offsetof(Settings, share),
     "the least share of answers that are degraded", .flags = PARAM_POSITIVE | PARAM_QUIET,
     .fallback = "90%"},
    {"back_within", &param_duration, offsetof(Settings, back_within),
     "how soon after the step the real answer must be back", .flags = PARAM_POSITIVE | PARAM_QUIET,
     .fallback = "30s", .maximum = (double)HOUR},
    {0},
};

static bool validate(void *untyped, const Node *map, GHashTable *probes, GError **error)
{
    Settings *settings = untyped;
    if (!settings->body && !settings->header)
        return node_fail(error, map,
                         "'fallback' needs a 'body' or 'header' to know the degraded answer by");
    if (!probe_choose(&settings->probe, WANT_HTTP, map, "probe", probes, error))
        return false;
    settings->mark =
        probe_spec_add_mark(settings->probe.probe->spec, settings->body, settings->header);
    return settings->mark ||
           node_fail(error, map, "a probe can tell at most %d sorts of degraded answer",
                     PROBE_MAX_MARKS);
}

/* An error page is no fallback, whatever it says, unless the probe expects its status. */
static bool request_is_degraded(const Episode *request, uint32_t mark)
{
    return (request->marks & mark) &&
           (request->ending == ENDING_OK ||
            (request->ending == ENDING_REJECTED && request->status < FIRST_ERROR_STATUS));
}

static const char *stretch_explain_none(Stretch stretch, uint32_t mark)
{
    STRETCH_FOREACH (request, stretch)
        if (request->marks & mark)
            return ": those that match have a status that the probe does not expect";
    return "";
}

/* A request that the step's end overtook, before a fallback was due, says nothing. */
static double stretch_share(Stretch stretch, uint32_t mark, Instant end, const Episode **first)
{
    Duration slowest = 0;
    unsigned marked = 0, counted = 0;
    STRETCH_FOREACH (request, stretch) {
        if (!request_is_degraded(request, mark))
            continue;
        *first = marked++ ? *first : request;
        slowest = MAX(slowest, request->end - request->start);
    }
    STRETCH_FOREACH (request, stretch)
        counted += request_is_degraded(request, mark) || request->end <= end - START_SLACK ||
                   end - request->start > slowest + START_SLACK;
    return counted ? (double)marked / counted : NAN;
}

static Instant return_find(Stretch after, uint32_t mark)
{
    const Episode *first = after.begin;
    STRETCH_FOREACH (request, after) {
        if (request->ending == ENDING_PENDING)
            break;
        if (request->ending != ENDING_OK || (request->marks & mark))
            first = request + 1;
        else if (request + 1 - first >= PROOF_REQUESTS &&
                 request->start - first->start >= PROOF_TIME)
            return first->start;
    }
    return NEVER;
}

static bool judge_return(const Settings *settings, const Scene *scene, const Track *track,
                         Finding *finding)
{
    Instant back = return_find(track_stretch(track, scene->end, NEVER), settings->mark);
    Instant last = scene->end + settings->back_within + PROOF_TIME +
                   PROOF_REQUESTS * probe_interval(track->probe);
    if (back == NEVER && track_is_behind(track, scene, last, true))
        return false;
    if (finding_lacks_data(finding, scene, track, scene->end))
        return true;
    if (back == NEVER)
        return finding_break(finding, "the real answer was not back %s after the step",
                             TIME(settings->back_within));
    finding_note(finding, "back_after", UNIT_DURATION, (double)(back - scene->end), false);
    finding_say(finding, "and the real one was back %s after the step", TIME(back - scene->end));
    if (back - scene->end > settings->back_within)
        finding_break(finding, "it had to be back within %s", TIME(settings->back_within));
    return true;
}

static bool judge_step(const void *untyped, const Scene *scene, const Track *track,
                       Finding *finding)
{
    const Settings *settings = untyped;
    const Episode *first = NULL;
    double before = stretch_share(scene_baseline(scene, track), settings->mark, NEVER, &first);
    if (before > MOST_BEFORE)
        return finding_doubt(finding, "%s of the baseline's answers look degraded too",
                             SHARE(before));
    Stretch during = track_stretch(track, scene->from, scene->end);
    double share = stretch_share(during, settings->mark, scene->end, &first);
    if (isnan(share))
        return finding_doubt(finding, "no request was answered during the step");
    finding_note(finding, "share", UNIT_SHARE, share, true);
    if (share == 0 || !first)
        return finding_break(finding, "no client got the degraded answer%s",
                             stretch_explain_none(during, settings->mark));

    stretch_share(track_stretch(track, scene->start - START_SLACK, scene->end), settings->mark,
                  scene->end, &first);
    Duration switched = MAX(first->end - scene->start, 0);
    finding_note(finding, "switched_after", UNIT_DURATION, (double)switched, false);
    finding_say(finding, "%s of clients got the degraded answer, the first after %s", SHARE(share),
                TIME(switched));
    if (share < settings->share)
        return finding_break(finding, "at least %s must get it", SHARE(settings->share));
    return judge_return(settings, scene, track, finding);
}

static bool judge(const void *settings, const Scene *scene, Finding *finding)
{
    return requests_judge(((const Settings *)settings)->probe, judge_step, settings, scene,
                          finding);
}

const PatternKind fallback_kind = {
    .name = "fallback",
    .pools_hosts = true,
    .summary = "Clients get the degraded answer in the fault, and the real one after it",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .judge = judge,
};
