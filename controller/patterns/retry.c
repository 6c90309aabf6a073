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

/* In standard errors: how clear a difference between jittered waits must be. */
#define CLEAR_MARGIN 2.5

/* Totals tell how far a request goes only if this share of the calls failed. */
#define NEARLY_ALL 0.9

#define REMEDY "lower the rate of the load, or put {{id}} in a URL that reaches the dependency"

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
    GArray *ceased;    /* of all whose last attempt may have failed */
    GArray *any;       /* of all, as far as they went */
    GPtrArray *waits;  /* for each attempt after the first: an array of the waits before it */
    unsigned struck;   /* requests with an attempt that may have failed */
    unsigned deserted; /* requests that the probe gave up on, which may have cut them short */
    unsigned unsure, most_sure; /* requests whose count is a guess; the highest of the others */
    unsigned fan;               /* calls for each request in the baseline */
    bool alike;                 /* some of a request's several calls cannot be told from retries */
} Tally;

static void tally_clear(Tally *tally)
{
    g_array_unref(tally->whole);
    g_array_unref(tally->exhausted);
    g_array_unref(tally->ceased);
    g_array_unref(tally->any);
    g_ptr_array_unref(tally->waits);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tally, tally_clear)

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

/* A request that makes several calls has as many attempts as the one that is repeated most. A call
 * that follows a success is no retry. */
static unsigned tally_count(Tally *tally, const Chain *chain)
{
    if (tally->fan < 2)
        return chain->attempts->len;
    g_autoptr(GHashTable) failures = g_hash_table_new(NULL, NULL);
    unsigned most = 0;
    PTR_ARRAY_FOREACH (const Episode, attempt, chain->attempts) {
        void *key = GUINT_TO_POINTER(attempt->marks);
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(failures, key));
        g_hash_table_insert(failures, key, GUINT_TO_POINTER(count + episode_failed(attempt)));
        most = MAX(most, count + 1);
        tally->alike |= !attempt->marks;
    }
    return most;
}

static void tally_add_waits(Tally *tally, const Chain *chain)
{
    unsigned level = 0;
    for (unsigned index = 1; index < chain->attempts->len; index++) {
        const Episode *attempt = chain->attempts->pdata[index],
                      *before = chain->attempts->pdata[index - 1];
        if (tally->fan > 1 && !episode_failed(before))
            continue;
        if (tally->waits->len == level)
            g_ptr_array_add(tally->waits, numbers_new());
        numbers_add(tally->waits->pdata[level++],
                    (double)(attempt->start - MIN(before->end, attempt->start)));
    }
}

/* The end of the step cuts a request's attempts short, as the next one succeeds. */
static Tally tally_take(const Chains *chains, const Scene *scene, unsigned fan)
{
    Tally tally = {numbers_new(),
                   numbers_new(),
                   numbers_new(),
                   numbers_new(),
                   g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                   .fan = fan};
    Duration trail =
        chains->late ? chains_longest(chains, false) + chains_longest(chains, true) : 0;
    ARRAY_FOREACH (const Chain, chain, chains->all) {
        const Episode *request = chain->request, *last = chain_last(chain);
        if (!last || request->start < scene->from || request->start >= scene->end)
            continue;
        unsigned count = tally_count(&tally, chain);
        bool deserted = request->ending == ENDING_GIVEN_UP && !chains->late;
        bool over = !deserted && MAX(request->end, last->end) < scene->end - START_SLACK &&
                    request->start + trail < scene->end;
        bool failed = episode_failed(last) || (!last->status && request->ending != ENDING_OK);
        numbers_add(tally.any, count);
        tally_add_waits(&tally, chain);
        tally.struck += count > 1 || failed || (!last->status && fan < 2);
        tally.deserted += deserted;
        tally.unsure += !chain->sure;
        tally.most_sure = MAX(tally.most_sure, chain->sure ? count : 0);
        if (failed || !last->status)
            numbers_add(tally.ceased, count);
        if (over)
            numbers_add(tally.whole, count);
        if (over && failed)
            numbers_add(tally.exhausted, count);
    }
    return tally;
}

/* If few calls fail, those that are retried too often do not show in the bulk of the requests. */
static bool tally_hints_at_excess(const Tally *tally, int64_t at_most)
{
    unsigned past = 0, within = 0;
    ARRAY_FOREACH (const double, count, tally->any)
        past += *count > (double)at_most;
    ARRAY_FOREACH (const double, count, tally->ceased)
        within += *count <= (double)at_most;
    return past > within;
}

static void tally_doubt_counts(const Tally *tally, const Settings *settings, Finding *finding)
{
    double typical = numbers_quantile(tally->any, 0.9);
    if (tally->deserted > tally->whole->len)
        finding_doubt(finding, "'%s' gave up before the target did: raise its 'timeout'",
                      settings->per.name);
    else if (tally->whole->len == 0)
        finding_doubt(finding, "no request finished its attempts within the step: lengthen it");
    else if (tally->struck == 0)
        finding_doubt(finding, "no call failed, so there was nothing to retry");
    else if (tally->exhausted->len == 0 && typical < (double)settings->at_least)
        finding_doubt(finding, "every request succeeded before attempt %" G_GINT64_FORMAT,
                      settings->at_least);
    else if (settings->at_least > 1 && tally->alike && typical <= tally->fan)
        finding_doubt(finding, "a request makes %u calls anyway, and they look like retries",
                      tally->fan);
    else if (settings->at_most && tally_hints_at_excess(tally, settings->at_most))
        finding_doubt(finding, "some seem to go past the limit, but attempts overlap: " REMEDY);
}

/* A wrong guess moves an attempt from one request to another, so only the bulk of them counts. */
static void tally_judge_counts(const Tally *tally, const Settings *settings, Finding *finding)
{
    double mean = numbers_mean(tally->whole);
    double most = MAX(tally->most_sure, numbers_quantile(tally->any, 0.75));
    most = mean - MEAN_SLACK > most ? ceil(mean - MEAN_SLACK) : most;
    double fewest =
        numbers_quantile(tally->exhausted, tally->unsure * 10 <= tally->any->len ? 0.1 : 0.5);
    finding_note(finding, "amplification", UNIT_NUMBER, isnan(mean) ? most : mean, true);
    finding_note(finding, "most_attempts", UNIT_NUMBER, most, false);
    finding_note(finding, "requests", UNIT_NUMBER, tally->whole->len, false);
    if (isnan(mean))
        finding_say(finding, "a request got as far as attempt %.0f", most);
    else
        finding_say(finding, "%u request%s made %.3g attempt%s each", tally->whole->len,
                    tally->whole->len == 1 ? "" : "s", mean, mean == 1 ? "" : "s");

    if (settings->at_most && most > (double)settings->at_most)
        finding_break(finding, "one made %.0f, and the limit is %" G_GINT64_FORMAT, most,
                      settings->at_most);
    else if (fewest < (double)settings->at_least)
        finding_break(finding, "the target gave up after %.0f, and must make %" G_GINT64_FORMAT,
                      fewest, settings->at_least);
    else
        tally_doubt_counts(tally, settings, finding);
}

static double waits_jitter(GArray *waits)
{
    double middle = numbers_quantile(waits, 0.5);
    return middle < NO_WAIT
               ? 0
               : (numbers_quantile(waits, 0.9) - numbers_quantile(waits, 0.1)) / 2 / middle;
}

/* The median wait before one attempt, and its standard error. */
typedef struct {
    double middle, error;
} Wait;

static Wait waits_summarize(GArray *waits)
{
    double middle = numbers_quantile(waits, 0.5);
    return (Wait){middle, 1.25 * waits_jitter(waits) * middle / sqrt(waits->len)};
}

/* Whether `wait` is above `factor` times `other`, by more than jitter explains. */
static bool wait_exceeds(Wait wait, double factor, Wait other)
{
    return wait.middle - factor * other.middle >
           CLEAR_MARGIN * hypot(wait.error, factor * other.error);
}

static void waits_judge_growth(const GArray *levels, Finding *finding)
{
    const Wait *first = &g_array_index(levels, Wait, 0), *last = first + levels->len - 1;
    bool shrinks = false;
    for (const Wait *wait = first; wait < last; wait++)
        shrinks |= wait->middle > 4 * NO_WAIT && wait_exceeds(*wait, 1 / MOST_SHRINKING, wait[1]);
    if (last->middle < NO_WAIT && !shrinks)
        finding_break(finding, "there is no backoff");
    else if (first == last)
        finding_doubt(finding, "one wait cannot show that waits grow");
    else if (shrinks || wait_exceeds(*first, 1 / LEAST_GROWTH, *last))
        finding_break(finding, "the waits do not grow");
    else if (last->middle < LEAST_GROWTH * first->middle || !wait_exceeds(*last, 1, *first))
        finding_doubt(finding, "the waits vary too much to show growth: lengthen the step");
}

static void tally_judge_waits(const Tally *tally, const Settings *settings, Finding *finding)
{
    g_autoptr(GString) list = g_string_new(NULL);
    g_autoptr(GArray) levels = g_array_new(false, false, sizeof(Wait));
    json_t *figures = json_array();
    double jitter = 0, longest = 0;
    PTR_ARRAY_FOREACH (GArray, waits, tally->waits) {
        if (waits->len * 4 < ((const GArray *)tally->waits->pdata[0])->len &&
            (waits->len < 3 || levels->len >= numbers_quantile(tally->exhausted, 0.75) - 1))
            break;
        Wait wait = waits_summarize(waits);
        g_array_append_val(levels, wait);
        jitter = MAX(jitter, waits_jitter(waits));
        longest = MAX(longest, wait.middle);
        json_array_append_new(figures, json_real(wait.middle / SECOND));
        if (levels->len <= SHOWN_WAITS)
            text_join(list, " then ", TIME(wait.middle));
    }
    json_object_set_new(finding->figures, "waits", figures);
    finding_note(finding, "jitter", UNIT_SHARE, levels->len ? jitter : NAN, false);
    if (levels->len > 0 && longest < NO_WAIT)
        g_string_append(finding->note, "; it tried again at once");
    else if (levels->len > 0)
        g_string_append_printf(finding->note, "; it waited %s, with %.0f%% jitter", list->str,
                               100 * jitter);
    if (settings->backoff && levels->len > 0)
        waits_judge_growth(levels, finding);
    else if (settings->backoff && finding->outcome == CHECK_HELD)
        finding_break(finding, "it never tried again");
}

static bool stretch_mostly_failed(Stretch stretch)
{
    size_t failed = 0, ended = 0;
    STRETCH_FOREACH (episode, stretch) {
        failed += episode_failed(episode);
        ended += episode->ending != ENDING_PENDING && episode->ending != ENDING_EMPTY;
    }
    return failed > 0 && (double)failed >= NEARLY_ALL * (double)ended;
}

/* How many calls a request makes when all is well. */
static unsigned background_fan(const Background *background, const Track *load)
{
    return (unsigned)lround(background->load_rate / load->probe->spec->rate);
}

/* Once as many requests finish as begin, calls over requests is the attempts of each. */
static bool judge_totals(const Settings *settings, const Scene *scene, const Background *background,
                         const Track *load, Finding *finding)
{
    Duration longest = 0;
    Stretch during = track_stretch(load, scene->start, scene->end);
    STRETCH_FOREACH (request, during)
        longest = MAX(longest, request->end < scene->end ? request->end - request->start : 0);
    Instant from = MAX(scene->from, background->driven ? scene->start + longest
                                                       : (scene->start + scene->end) / 2);
    double requests = (double)stretch_length(track_stretch(load, from, scene->end));
    double calls = background_estimate(background, from, scene->end);
    if (requests < FEWEST_FOR_TOTALS)
        return finding_doubt(finding, "attempts overlap too much to tell apart: " REMEDY);
    /* The edges of that time cut through the attempts of the requests that are under way. */
    double mean = calls / requests;
    double cut = mean + sqrt(MAX(mean, 0) * probe_requests_in(load->probe, longest));
    double slack = MAX(MEAN_SLACK, background->driven ? cut / requests : mean / sqrt(requests));
    finding_note(finding, "amplification", UNIT_NUMBER, mean, true);
    finding_say(finding, "attempts came to %.3g for each request", mean);
    if (settings->at_most && mean - slack > (double)settings->at_most)
        return finding_break(finding, "the limit is %" G_GINT64_FORMAT, settings->at_most);
    bool telling =
        longest && background->driven && background_fan(background, load) < 2 &&
        longest < load->probe->spec->timeout &&
        stretch_mostly_failed(track_stretch(background->calls, from, scene->end - longest));
    if (telling && mean + slack < (double)settings->at_least)
        return finding_break(finding, "it must make %" G_GINT64_FORMAT, settings->at_least);
    bool inside =
        round(mean) >= (double)settings->at_least &&
        (!settings->at_most || mean - MIN(slack, 2 * MEAN_SLACK) <= (double)settings->at_most);
    return (telling && inside && !settings->backoff && slack < 0.5) ||
           finding_doubt(finding, "attempts overlap too much to tell more: " REMEDY);
}

/* Retries may come after their request has been answered, and after the step. */
static Instant aftermath_end(const Chains *chains, const Scene *scene)
{
    Duration wait = chains->late && chains->sound ? 3 * chains_longest(chains, true) : 0;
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
    if (finding_lacks_calls(finding, scene, track) ||
        finding_lacks_data(finding, scene, load, scene->end))
        return true;
    g_autoptr(Background) background = background_new(scene, track, load);
    g_autoptr(Chains) chains =
        chains_new(background, load, scene->start - 4 * START_SLACK, track->frontier);
    if (track_is_behind(track, scene, aftermath_end(chains, scene), false))
        return false;
    if (target_died(track, scene->start, scene->end))
        return finding_break(finding, "the target died");
    if (!chains->sound)
        return judge_totals(settings, scene, background, load, finding);

    g_auto(Tally) tally = tally_take(chains, scene, background_fan(background, load));
    if (tally.any->len == 0)
        return finding_doubt(finding, "no request of '%s' led to a call during the step",
                             load->probe->name);
    tally_judge_counts(&tally, settings, finding);
    tally_judge_waits(&tally, settings, finding);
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
