/* The pattern checks, on the tracks that an imagined service would leave. */
#include <math.h>

#include "controller/patterns/evidence.h"
#include "tests/unit/controller/support.h"

#define ORIGIN HOUR
#define START (ORIGIN + 5 * SECOND)
#define END (START + 20 * SECOND)
#define LAST (END + 40 * SECOND)
#define HOP MILLISECOND
#define SEEDS 12

enum { ITEM = 1, HEALTH, FIRST_ID };

typedef struct {
    double rate;
    unsigned seed;
    bool poisson;  /* the load is other people's, and no probe sees it */
    bool unprobed; /* the same, but regular */
    bool named, unreadable, checked;
    unsigned urls;    /* that are called in turn; or 0 */
    Duration startup; /* at most: from a request to its first call */

    unsigned attempts; /* or 0 for one */
    Duration waits[8];
    double jitter;
    bool queued;      /* it answers before the first attempt */
    bool late;        /* it answers after the first attempt */
    unsigned excess;  /* every so many requests make two more attempts */
    unsigned sparse;  /* only one request in so many meets the fault, at its first attempt */
    unsigned lookups; /* calls that a request makes before the one that fails */

    unsigned threshold, batch; /* of a breaker */
    Duration rest;
    bool relapses; /* it closes for good, late in the fault */
} Service;

typedef struct {
    Service service;
    GRand *random;
    GArray *requests, *calls; /* Episode */
    unsigned failures, trials;
    Instant shut_until;
} Play;

static bool play_call(Play *play, Instant at, uint32_t marks, bool fails)
{
    bool blind = play->service.unreadable;
    Episode call = {.start = at,
                    .end = at + HOP,
                    .marks = blind ? 0 : marks,
                    .status = blind   ? 0
                              : fails ? 503
                                      : 200,
                    .ending = !fails  ? ENDING_OK
                              : blind ? ENDING_FAILED
                                      : ENDING_REJECTED};
    g_array_append_val(play->calls, call);
    return !fails;
}

static bool fault_is_on(Instant at)
{
    return at >= START && at < END;
}

static bool play_is_shut(Play *play, Instant at)
{
    const Service *service = &play->service;
    if (!service->threshold || play->failures < service->threshold ||
        (service->relapses && at > END - 3 * SECOND))
        return false;
    if (play->trials == 0) {
        play->shut_until = at + service->rest;
        play->trials = service->batch;
    }
    play->trials -= at >= play->shut_until;
    return at < play->shut_until;
}

static void play_request(Play *play, Instant start)
{
    const Service *service = &play->service;
    unsigned number = play->requests->len, attempts = MAX(service->attempts, 1);
    attempts += service->excess && number % service->excess == 0 ? 2 : 0;
    Instant at = start + HOP + (Duration)(g_rand_double(play->random) * (double)service->startup);
    Instant end = at;
    uint32_t url = service->urls ? FIRST_ID + number % service->urls : ITEM;
    bool good = false, shut = play_is_shut(play, at);
    for (unsigned lookup = 0; lookup < service->lookups; lookup++, at += 2 * HOP)
        play_call(play, at, ITEM, false);
    for (unsigned attempt = 0; attempt < attempts && !good && !shut; attempt++) {
        bool spared = service->sparse && (attempt > 0 || number % service->sparse);
        good = play_call(play, at, service->named ? FIRST_ID + number : url,
                         fault_is_on(at) && !spared);
        play->failures = good ? 0 : play->failures + 1;
        end = service->late && attempt > 0 ? end : at + 2 * HOP;
        at += HOP + HOP / 4 +
              (Duration)((double)service->waits[MIN(attempt, 7)] *
                         (1 + service->jitter * g_rand_double_range(play->random, -1, 1)));
    }
    Episode request = {.start = start,
                       .end = service->queued ? start + HOP : end,
                       .status = good ? 200 : 502,
                       .ending = good ? ENDING_OK : ENDING_REJECTED};
    g_array_append_val(play->requests, request);
}

static int episode_compare(const void *one, const void *other)
{
    Instant first = ((const Episode *)one)->start, second = ((const Episode *)other)->start;
    return (first > second) - (first < second);
}

static void track_fill(Track *track, GArray *episodes)
{
    g_array_sort(episodes, episode_compare);
    ARRAY_FOREACH (Episode, episode, episodes) {
        episode->serial = track->episodes->len;
        track_begin(track, episode->serial, episode->start);
        track_end(track, episode);
    }
}

static void service_play(Service service, Track *load, Track *calls)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(service.seed);
    g_autoptr(GArray) requests = g_array_new(false, false, sizeof(Episode));
    g_autoptr(GArray) made = g_array_new(false, false, sizeof(Episode));
    Play play = {service, random, requests, made, .failures = 0};
    for (Instant at = ORIGIN; at < LAST;) {
        play_request(&play, at);
        track_note_vitals(calls, (Vitals){at, requests->len, .processes = 1});
        at += (Duration)(SECOND / service.rate *
                         (service.poisson ? -log(1 - g_rand_double(random)) : 1));
    }
    for (Instant at = ORIGIN + 17 * HOP; service.checked && at < LAST; at += 731 * HOP)
        play_call(&play, at, HEALTH, fault_is_on(at));
    track_fill(calls, made);
    if (!service.poisson && !service.unprobed)
        track_fill(load, requests);
}

/* Fails the test unless the note has `words`. The caller frees the figures. */
static json_t *judge(Service service, const char *check, CheckOutcome outcome, const char *words)
{
    g_autofree char *yaml = g_strdup_printf(
        "name: test\nprobes:\n  load: {http: 'http://127.0.0.1:9/', rate: %g/s, timeout: 30s}\n"
        "  out: {calls: {target: {cgroup: shop}, peer: '127.0.0.1:9'}}\n"
        "steps:\n  - {wait: 20s, expect: [{%s}]}\n",
        service.rate, check);
    Experiment *experiment = experiment_require(yaml, &(LoadOptions){0});
    g_autoptr(GPtrArray) tracks = g_ptr_array_new_with_free_func((GDestroyNotify)track_free);
    PTR_ARRAY_FOREACH (const NamedProbe, probe, experiment->probes)
        g_ptr_array_add(tracks, track_new(probe));
    service_play(service, tracks->pdata[0], tracks->pdata[1]);
    Scene scene = {tracks, ORIGIN, START, START, END, START, LAST - SECOND, experiment->steady,
                   NULL};
    const Step *step = experiment->steps->pdata[0];
    CheckResult result = {0};
    assert_true(pattern_judge(step->patterns->pdata[0], &scene, &result));
    if (result.outcome != outcome)
        print_error("seed %u, %s: %s\n", service.seed, check, result.note);
    assert_int_equal(result.outcome, outcome);
    assert_contains(result.note, words);
    g_free(result.check);
    g_free(result.note);
    g_ptr_array_set_size(tracks, 0);
    experiment_free(experiment);
    return result.figures;
}

static void expect(Service service, const char *check, CheckOutcome outcome, const char *words)
{
    json_decref(judge(service, check, outcome, words));
}

static double figure(const json_t *figures, const char *name)
{
    return json_number_value(json_object_get(figures, name));
}

#define RETRY(keys) "retry: {calls: out, per: load, " keys "}"
#define THRICE RETRY("at_least: 3, at_most: 3")
#define BREAKER "breaker: {calls: out}"

static void regular_waits_are_measured_though_they_overlap(G_GNUC_UNUSED void **state)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        Service service = {2 + seed * 0.5, seed, .startup = 120 * HOP, .attempts = 3,
                           .waits = {SECOND, 2 * SECOND}};
        g_autoptr(json_t) figures =
            judge(service, RETRY("at_most: 3, backoff: true"), CHECK_HELD, "");
        assert_near(figure(figures, "amplification"), 3, 0.05);
        assert_near(json_number_value(json_array_get(json_object_get(figures, "waits"), 1)), 2,
                    0.1);
        expect(service, RETRY("at_most: 2"), CHECK_BROKEN, "the limit is 2");
    }
}

static void jittered_waits_need_names_once_they_overlap(G_GNUC_UNUSED void **state)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        Service service = {20, seed, .attempts = 4, .waits = {100 * HOP, 200 * HOP, 400 * HOP},
                           .jitter = seed % 2 ? 1 : 0.5};
        expect(service, RETRY("at_least: 4, at_most: 4"), CHECK_HELD, "");
        expect(service, RETRY("at_most: 3"), CHECK_BROKEN, "the limit is 3");
        expect(service, RETRY("at_least: 5"), CHECK_BROKEN, "must make 5");
        expect(service, RETRY("backoff: true"), CHECK_UNKNOWN, "{{id}}");
        service.named = true;
        expect(service, RETRY("backoff: true"), CHECK_HELD, "jitter");
        service.waits[1] = service.waits[2] = service.waits[0];
        service.rate = 60;
        expect(service, RETRY("backoff: true"), CHECK_BROKEN, "do not grow");
    }
}

static void late_retries_count(G_GNUC_UNUSED void **state)
{
    for (unsigned sort = 0; sort < 8; sort++) {
        Service service = {7,
                           .named = sort & 1,
                           .checked = sort & 2,
                           .unreadable = sort & 4,
                           .attempts = 3,
                           .waits = {500 * HOP, 1100 * HOP},
                           .late = true};
        expect(service, RETRY("at_most: 1"), CHECK_BROKEN, "the limit is 1");
        expect(service, BREAKER, CHECK_BROKEN, "never opened");
        if (!service.unreadable)
            expect(service, THRICE, CHECK_HELD, "3 attempts");
    }
}

static void a_consumer_is_followed_by_name(G_GNUC_UNUSED void **state)
{
    for (unsigned seed = 0; seed < 4; seed++) {
        Service service = {20,
                           seed,
                           .named = true,
                           .checked = seed % 2,
                           .startup = (3 + seed) * HOP,
                           .attempts = 3,
                           .waits = {500 * HOP, 500 * HOP},
                           .queued = true};
        expect(service, THRICE, CHECK_HELD, "made 3 attempts each");
    }
}

static void stacked_retries_multiply(G_GNUC_UNUSED void **state)
{
    Service service = {10, .attempts = 9,
                       .waits = {20 * HOP, 40 * HOP, 170 * HOP, 20 * HOP, 40 * HOP, 370 * HOP,
                                 20 * HOP, 40 * HOP}};
    g_autoptr(json_t) figures = judge(service, THRICE, CHECK_BROKEN, "the limit is 3");
    assert_near(figure(figures, "amplification"), 9, 0.2);
}

static void a_rare_excess_is_found_among_health_checks(G_GNUC_UNUSED void **state)
{
    Service service = {20, .checked = true, .attempts = 3};
    expect(service, THRICE, CHECK_HELD, "3 attempts");
    service.excess = 50;
    expect(service, THRICE, CHECK_BROKEN, "one made 5");
}

static void several_calls_are_not_retries(G_GNUC_UNUSED void **state)
{
    for (unsigned unreadable = 0; unreadable < 2; unreadable++) {
        Service service = {20, .unreadable = unreadable, .lookups = 2};
        expect(service, RETRY("at_least: 3"), CHECK_BROKEN, "gave up after 1");
        expect(service, RETRY("at_most: 1"), CHECK_HELD, "1 attempt each");
    }
}

static void a_breaker_is_measured_under_random_load(G_GNUC_UNUSED void **state)
{
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        Service service = {40,
                           seed,
                           .poisson = true,
                           .checked = seed % 2,
                           .threshold = 12,
                           .batch = seed % 3 ? 1 : 10,
                           .rest = 4 * SECOND};
        g_autoptr(json_t) figures = judge(service, BREAKER, CHECK_HELD, "opened after 12 calls");
        assert_near(figure(figures, "trial_interval"), 4, 0.4);
        assert_near(json_number_value(json_array_get(json_object_get(figures, "trials_after"), 0)),
                    figure(figures, "opened_after") + 4, 0.5);
        assert_near(figure(figures, "closed_after"), 2.1, 2.1);
        service.threshold = 0;
        expect(service, BREAKER, CHECK_BROKEN, "never opened");
    }
}

static void large_rounds_of_trials_do_not_hide_the_opening(G_GNUC_UNUSED void **state)
{
    expect((Service){20, .threshold = 10, .batch = 12, .rest = SECOND}, BREAKER, CHECK_HELD,
           "opened after 10 calls");
}

static void a_breaker_must_stay_open(G_GNUC_UNUSED void **state)
{
    expect((Service){40, .threshold = 5, .batch = 1, .rest = SECOND, .relapses = true}, BREAKER,
           CHECK_BROKEN, "failing calls through");
}

static void urls_in_rotation_are_not_health_checks(G_GNUC_UNUSED void **state)
{
    expect((Service){20, .urls = 4, .threshold = 5, .batch = 1, .rest = SECOND, .unprobed = true,
                     .checked = true},
           BREAKER, CHECK_HELD, "opened after");
}

static void retries_do_not_hide_among_requests_that_needed_none(G_GNUC_UNUSED void **state)
{
    Service service = {37, .attempts = 2, .waits = {100 * HOP}, .sparse = 10};
    expect(service, RETRY("at_most: 1"), CHECK_UNKNOWN, "seem to go past");
    expect(service, RETRY("at_most: 2"), CHECK_HELD, "");
    service.attempts = 1;
    expect(service, RETRY("at_most: 1"), CHECK_HELD, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(regular_waits_are_measured_though_they_overlap),
        cmocka_unit_test(jittered_waits_need_names_once_they_overlap),
        cmocka_unit_test(late_retries_count),
        cmocka_unit_test(a_consumer_is_followed_by_name),
        cmocka_unit_test(stacked_retries_multiply),
        cmocka_unit_test(a_rare_excess_is_found_among_health_checks),
        cmocka_unit_test(several_calls_are_not_retries),
        cmocka_unit_test(a_breaker_is_measured_under_random_load),
        cmocka_unit_test(large_rounds_of_trials_do_not_hide_the_opening),
        cmocka_unit_test(a_breaker_must_stay_open),
        cmocka_unit_test(urls_in_rotation_are_not_health_checks),
        cmocka_unit_test(retries_do_not_hide_among_requests_that_needed_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
