#include <math.h>

#include "common/text.h"
#include "controller/patterns/chains.h"

/* The last wait must be this many times the first, and none much shorter than the one before. */
#define LEAST_GROWTH 1.3
#define MOST_SHRINKING 0.75

/* Less than this is the time that it takes to try again at once. */
#define NO_WAIT (8 * MILLISECOND)

/* How far a mean that rests on guesses may be past a bound. */
#define MEAN_SLACK 0.15

#define SHOWN_WAITS 8
#define FEWEST_FOR_TOTALS 5
#define LONGEST_AFTERMATH MINUTE

typedef struct {
    ProbeChoice calls, per;
    int64_t at_least, at_most;
    bool backoff;
} Settings;

static bool backoff_parse(const Param *param, const Node *node, void *value, GError **error)
{
    *(bool *)value = node->kind == NODE_SCALAR && g_str_equal(node->text, "exponential");
    return *(bool *)value || param_flag.parse(param, node, value, error);
}

static char *backoff_format(const Param *param, const void *value)
{
    return param_flag.format(param, value);
}

static const ParamType param_backoff = {"FLAG", sizeof(bool), backoff_parse, backoff_format, NULL};

static const Param params[] = {
    {"calls", &param_probe, offsetof(Settings, calls), "the probe that watches the dependency",
     .flags = PARAM_REQUIRED},
    {"per", &param_probe, offsetof(Settings, per), "the probe that sends the load",
     .flags = PARAM_REQUIRED},
    {"at_least", &param_integer, offsetof(Settings, at_least),
     "the fewest attempts before a request is given up, the first included",
     .flags = PARAM_POSITIVE},
    {"at_most", &param_integer, offsetof(Settings, at_most), "the most attempts for one request",
     .flags = PARAM_POSITIVE},
    {"backoff", &param_backoff, offsetof(Settings, backoff), .help = "the waits must grow"},
    {0},
};

static bool validate(void *untyped, const Node *map, GHashTable *probes, GError **error)
{
    Settings *settings = untyped;
    if (!settings->at_least && !settings->at_most && !settings->backoff)
        return node_fail(error, map, "'retry' needs 'at_least', 'at_most' or 'backoff'");
    if (settings->at_most && settings->at_least > settings->at_most)
        return node_fail(error, node_get(map, "at_least"), "'at_least' is above 'at_most'");
    if (settings->backoff && settings->at_most && settings->at_most < 3)
        return node_fail(error, node_get(map, "backoff"),
                         "it takes three attempts for waits to grow");
    return probe_choose(&settings->calls, WANT_CALLS, map, "calls", probes, error) &&
           probe_choose(&settings->per, WANT_LOAD, map, "per", probes, error);
}

/* The attempts of the step's requests. */
typedef struct {
    GArray *whole;     /* of those that the step saw to their end */
    GArray *exhausted; /* of those among them that never succeeded */
    GArray *any;       /* of all, as far as they went */
    GPtrArray *waits;  /* for each attempt after the first: an array of the waits before it */
    unsigned struck;   /* requests with an attempt that may have failed */
} Census;

static void census_clear(Census *census)
{
    g_array_unref(census->whole);
    g_array_unref(census->exhausted);
    g_array_unref(census->any);
    g_ptr_array_unref(census->waits);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Census, census_clear)

static Duration chains_longest(const Chains *chains, bool waits)
{
    Duration longest = 0;
    ARRAY_FOREACH (const Chain, chain, chains->all) {
        for (unsigned index = 1; index < chain->attempts->len; index++) {
            const Episode *attempt = chain->attempts->pdata[index];
            const Episode *since = chain->attempts->pdata[waits ? index - 1 : 0];
            longest = MAX(longest, attempt->start - since->start);
        }
    }
    return longest;
}

/* A request that makes several different calls has as many attempts as the one that is repeated
 * most. */
static unsigned chain_count(const Chain *chain, bool fans_out)
{
    if (!fans_out)
        return chain->attempts->len;
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    unsigned most = 0;
    PTR_ARRAY_FOREACH (const Episode, attempt, chain->attempts) {
        void *key = GUINT_TO_POINTER(attempt->marks);
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key)) + 1;
        g_hash_table_insert(counts, key, GUINT_TO_POINTER(count));
        most = MAX(most, count);
    }
    return most;
}

static void census_add_waits(Census *census, const Chain *chain)
{
    for (unsigned index = 1; index < chain->attempts->len; index++) {
        const Episode *attempt = chain->attempts->pdata[index],
                      *before = chain->attempts->pdata[index - 1];
        if (census->waits->len < index)
            g_ptr_array_add(census->waits, numbers_new());
        numbers_add(census->waits->pdata[index - 1],
                    (double)(attempt->start - MIN(before->end, attempt->start)));
    }
}

/* The end of the step cuts a request's attempts short, as the next one succeeds. */
static Census census_take(const Chains *chains, const Scene *scene, bool fans_out)
{
    Census census = {numbers_new(), numbers_new(), numbers_new(),
                     g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref), 0};
    Duration trail =
        chains->late ? chains_longest(chains, false) + chains_longest(chains, true) : 0;
    ARRAY_FOREACH (const Chain, chain, chains->all) {
        const Episode *request = chain->request, *last = chain_last(chain);
        if (!last || request->start < scene->from || request->start >= scene->end)
            continue;
        unsigned count = chain_count(chain, fans_out);
        bool over = MAX(request->end, last->end) < scene->end - START_SLACK &&
                    request->start + trail < scene->end;
        bool failed = episode_failed(last) || (!last->status && request->ending != ENDING_OK);
        numbers_add(census.any, count);
        census_add_waits(&census, chain);
        census.struck += count > 1 || failed || !last->status;
        if (over)
            numbers_add(census.whole, count);
        if (over && failed)
            numbers_add(census.exhausted, count);
    }
    return census;
}

/* `exact` if no attempt was placed by a guess, or may be a background call. */
static void census_judge_counts(const Census *census, const Settings *settings, bool exact,
                                Finding *finding)
{
    double mean = numbers_mean(census->whole);
    double most = numbers_quantile(census->any, 1), typical = numbers_quantile(census->any, 0.9);
    double fewest = numbers_quantile(census->exhausted, exact ? 0.1 : 0.5);
    finding_note(finding, "amplification", UNIT_NUMBER, isnan(mean) ? most : mean, true);
    finding_note(finding, "most_attempts", UNIT_NUMBER, exact ? most : typical, false);
    finding_note(finding, "requests", UNIT_NUMBER, census->whole->len, false);
    if (isnan(mean))
        finding_say(finding, "a request had made %.0f attempts", most);
    else
        finding_say(finding, "each of %u requests made %.3g attempt%s", census->whole->len, mean,
                    mean == 1 ? "" : "s");

    double high = exact ? most : MAX(mean - MEAN_SLACK, numbers_quantile(census->any, 0.75));
    if (settings->at_most && high > (double)settings->at_most)
        finding_break(finding, "%.0f were made for one, and the most is %" G_GINT64_FORMAT,
                      MAX(ceil(high), exact ? most : typical), settings->at_most);
    else if (settings->at_least && fewest < (double)settings->at_least)
        finding_break(finding,
                      "requests were given up after %.0f, and the least is %" G_GINT64_FORMAT,
                      fewest, settings->at_least);
    else if (census->whole->len == 0)
        finding_doubt(
            finding, "no request was through with its attempts before the step ended: lengthen it");
    else if (census->struck == 0)
        finding_doubt(finding, "no call failed, so there was nothing to retry");
    else if (settings->at_least && isnan(fewest) && typical < (double)settings->at_least)
        finding_doubt(finding, "every request succeeded before attempt %" G_GINT64_FORMAT,
                      settings->at_least);
}

static double waits_jitter(GArray *waits)
{
    double middle = numbers_quantile(waits, 0.5);
    return middle < NO_WAIT
               ? 0
               : (numbers_quantile(waits, 0.9) - numbers_quantile(waits, 0.1)) / 2 / middle;
}

static void census_judge_waits(const Census *census, const Settings *settings, Finding *finding)
{
    g_autoptr(GString) list = g_string_new(NULL);
    json_t *figures = json_array();
    double first = NAN, last = NAN, jitter = 0;
    bool shrinks = false;
    PTR_ARRAY_FOREACH (GArray, waits, census->waits) {
        if (waits->len * 4 < ((const GArray *)census->waits->pdata[0])->len && waits->len < 3)
            break;
        double wait = numbers_quantile(waits, 0.5);
        shrinks |= wait + NO_WAIT < MOST_SHRINKING * last;
        first = isnan(first) ? wait : first;
        last = wait;
        jitter = MAX(jitter, waits_jitter(waits));
        json_array_append_new(figures, json_real(wait / SECOND));
        if (json_array_size(figures) <= SHOWN_WAITS)
            text_join(list, " then ", TIME(wait));
    }
    size_t levels = json_array_size(figures);
    json_object_set_new(finding->figures, "waits", figures);
    finding_note(finding, "jitter", UNIT_SHARE, levels ? jitter : NAN, false);
    if (levels > 0)
        g_string_append_printf(finding->note, "; it waited %s, with %.0f%% of jitter", list->str,
                               100 * jitter);
    if (!settings->backoff)
        return;
    if (levels == 0 || last < NO_WAIT)
        finding_break(finding,
                      levels ? "it tries again at once, with no backoff" : "it never tried again");
    else if (levels == 1)
        finding_doubt(finding, "one wait cannot show that waits grow");
    else if (shrinks || last < LEAST_GROWTH * first)
        finding_break(finding, "the waits do not grow");
}

/* Once as many requests finish as begin, calls over requests is the attempts of each. */
static bool judge_totals(const Settings *settings, const Scene *scene, const Background *background,
                         const Track *load, Finding *finding)
{
    Duration longest = 0;
    Stretch during = track_stretch(load, scene->start, scene->end);
    STRETCH_FOREACH(request, during)
    longest = MAX(longest, request->end < scene->end ? request->end - request->start : 0);
    Instant from = MAX(scene->from, background->driven ? scene->start + longest
                                                       : (scene->start + scene->end) / 2);
    double requests = (double)stretch_length(track_stretch(load, from, scene->end));
    double calls = (double)stretch_length(track_stretch(background->calls, from, scene->end)) -
                   background->rate * (double)(scene->end - from) / SECOND;
    const char *remedy =
        "lower the rate of the load, or put {{id}} in a URL that reaches the dependency";
    if (requests < FEWEST_FOR_TOTALS)
        return finding_doubt(finding, "attempts overlap too much to tell apart: %s", remedy);
    double mean = calls / requests, slack = mean * MAX(MEAN_SLACK / 2, 1 / sqrt(requests));
    finding_note(finding, "amplification", UNIT_NUMBER, mean, true);
    finding_say(finding, "there were %.3g attempts for each request", mean);
    if (settings->at_most && mean - slack > (double)settings->at_most)
        return finding_break(finding, "the most is %" G_GINT64_FORMAT, settings->at_most);
    if (settings->at_least && mean + slack < (double)settings->at_least && stretch_length(during) &&
        longest)
        return finding_break(finding, "the least is %" G_GINT64_FORMAT, settings->at_least);
    return (!settings->backoff && slack < 0.5 && longest) ||
           finding_doubt(finding, "attempts overlap too much to tell more: %s", remedy);
}

/* Retries may come after their request has been answered, and after the step. */
static Instant aftermath_end(const Chains *chains, const Scene *scene)
{
    Duration wait = chains->late ? 3 * chains_longest(chains, true) : 0;
    return scene->end + MIN(wait, LONGEST_AFTERMATH);
}

static bool judge(const void *untyped, const Scene *scene, Finding *finding)
{
    const Settings *settings = untyped;
    const Track *track = scene_track(scene, settings->calls),
                *load = scene_track(scene, settings->per);
    if (track_is_behind(load, scene, scene->end, true) ||
        track_is_behind(track, scene, scene->now - 100 * MILLISECOND, false) ||
        track_is_behind(track, scene, scene->end + 100 * MILLISECOND, false))
        return false;
    if (finding_lacks_data(finding, scene, track, scene->end) ||
        finding_lacks_data(finding, scene, load, scene->end))
        return true;
    g_autoptr(Background) background = background_new(scene, track, load);
    g_autoptr(Chains) chains =
        chains_new(background, load, scene->start - 4 * START_SLACK, track->frontier);
    if (track_is_behind(track, scene, aftermath_end(chains, scene), false))
        return false;
    if (target_died(track, scene->start, scene->end))
        return finding_break(finding, "the target died");
    if (!chains_are_sound(chains))
        return judge_totals(settings, scene, background, load, finding);

    g_auto(Census) census =
        census_take(chains, scene, background->load_rate >= 1.5 * load->probe->spec->rate);
    if (census.any->len == 0)
        return finding_doubt(finding, "no request of '%s' led to a call during the step",
                             load->probe->name);
    census_judge_counts(&census, settings, chains->guessed == 0 && background->rate == 0, finding);
    census_judge_waits(&census, settings, finding);
    return true;
}

const PatternKind retry_kind = {
    .name = "retry",
    .summary = "Attempts for each request stay in bounds, and the waits grow",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .judge = judge,
};
