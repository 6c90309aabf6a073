/* The pattern checks other than `breaker` and `retry`, on tracks that are laid out by rule. */
#include "controller/patterns/evidence.h"
#include "tests/unit/controller/support.h"

#define START (HOUR + 5 * SECOND)
#define END (START + 5 * SECOND)
#define LAST (END + MINUTE)

#define PROBES(rate)                                                                               \
    "name: test\nprobes:\n  load: {http: 'http://127.0.0.1:9/', rate: " rate "}\n"                 \
    "  rows: {command: [cat, rows], rate: 10/s}\n"                                                 \
    "  out: {calls: {target: {cgroup: shop}, peer: '127.0.0.1:9'}}\n"

/* Changes a request, which would otherwise succeed at once. A call is missing while its target is
 * known to be dead. */
typedef void (*Rule)(Episode *request);

static Track *track_lay(const NamedProbe *probe, Rule rule)
{
    Track *track = track_new(probe);
    for (Instant at = HOUR + probe->phase; at < LAST; at += probe_interval(probe)) {
        Episode request = {track->episodes->len, at, at + MILLISECOND, .status = 200,
                           .ending = ENDING_OK};
        if (rule)
            rule(&request);
        track_begin(track, request.serial, at);
        track_end(track, &request);
        if (probe_is_passive(probe->spec))
            track_note_vitals(track, (Vitals){at, .processes = request.ending != ENDING_MISSING});
    }
    return track;
}

/* Asks the step's check until it decides, as the runner does. `from` is the end of `settle`. */
static void expect(const char *yaml, Instant from, const Rule rules[3], CheckOutcome outcome,
                   const char *words)
{
    g_autoptr(Experiment) experiment = experiment_require(yaml, NULL);
    g_autoptr(GPtrArray) tracks = g_ptr_array_new_with_free_func((GDestroyNotify)track_free);
    PTR_ARRAY_FOREACH (const NamedProbe, probe, experiment->probes)
        g_ptr_array_add(tracks, track_lay(probe, rules[probe->index]));
    g_autoptr(GHashTable) limits = g_hash_table_new(NULL, NULL);
    Scene scene = {tracks, HOUR, START, START, END, from, END, experiment->steady, limits};
    const Step *step = experiment->steps->pdata[0];
    CheckResult check = {0};
    while (!pattern_judge(step->patterns->pdata[0], &scene, &check))
        scene.now += 50 * MILLISECOND;
    assert_contains(check.note, words);
    assert_int_equal(check.outcome, outcome);
    g_free(check.check);
    g_free(check.note);
    json_decref(check.figures);
}

static void refuse_every_other(Episode *request)
{
    request->status = request->serial % 2 ? 429 : 200;
}

static void a_limit_shows_only_by_refusals(G_GNUC_UNUSED void **state)
{
    const char *yaml =
        PROBES("1.2/s") "steps: {wait: 5s, expect: {rate_limit: {probe: load, at_most: 1/s}}}";
    expect(yaml, START, (Rule[3]){refuse_every_other}, CHECK_HELD, "turned away");
    expect(yaml, START, (Rule[3]){0}, CHECK_UNKNOWN, "none was turned away");
}

static double requests_before(const Episode *reading)
{
    Duration requests = (reading->start - HOUR) / (100 * MILLISECOND) + 1;
    return (double)requests;
}

/* A consumer is 30 effects behind as the step ends, and gains 10 a second until it is done. */
static double backlog_lead(const Episode *reading, double surplus)
{
    Duration gained = (reading->start - END) / (100 * MILLISECOND);
    return reading->start < START ? 0 : CLAMP((double)gained - 30, -30, surplus);
}

static void drain_singles(Episode *reading)
{
    reading->value = requests_before(reading) + backlog_lead(reading, 0);
}

static void drain_doubles(Episode *reading)
{
    reading->value = requests_before(reading) + backlog_lead(reading, 20);
}

static void duplicates_do_not_hide_in_a_backlog(G_GNUC_UNUSED void **state)
{
    const char *yaml =
        PROBES("10/s") "steps: {wait: 5s, expect: {idempotent: {effects: rows, per: load}}}";
    expect(yaml, START, (Rule[3]){NULL, drain_singles}, CHECK_HELD, "took effect once");
    expect(yaml, START, (Rule[3]){NULL, drain_doubles}, CHECK_BROKEN, "too many");
}

static void hang_in_the_step(Episode *request)
{
    if (request->start >= START && request->start < END)
        request->end = request->start + 900 * MILLISECOND;
}

/* Two calls at a time get through. */
static void cap_calls(Episode *call)
{
    hang_in_the_step(call);
    if (call->start >= START && call->serial % 45)
        *call = (Episode){call->serial, call->start, call->start, .ending = ENDING_EMPTY};
}

#define BULKHEAD                                                                                   \
    PROBES("10/s")                                                                                 \
    "steady: load.inflight < 5\n"                                                                  \
    "steps: {wait: 5s, expect: {bulkhead: {calls: out, at_most: 3, spares: load}}}"

static void a_spared_route_is_held_to_its_inflight(G_GNUC_UNUSED void **state)
{
    expect(BULKHEAD, START, (Rule[3]){NULL, NULL, cap_calls}, CHECK_HELD, "kept its steady state");
    expect(BULKHEAD, START, (Rule[3]){hang_in_the_step, NULL, cap_calls}, CHECK_BROKEN,
           "load.inflight < 5 broke, at 9");
}

static void a_step_that_never_settled_shows_nothing(G_GNUC_UNUSED void **state)
{
    expect(PROBES("10/s") "steps: {wait: 5s, expect: {bulkhead: {calls: out, at_most: 3}}}", END,
           (Rule[3]){NULL, NULL, cap_calls}, CHECK_UNKNOWN, "left no time");
}

/* A request takes 300 ms, and in the step runs into the probe's timeout of a second. */
static void work_and_hang(Episode *request)
{
    bool hangs = request->start >= START && request->start < END;
    request->end = request->start + (hangs ? SECOND : 300 * MILLISECOND);
    request->ending = hangs ? ENDING_GIVEN_UP : ENDING_OK;
}

/* At 1/s, each request makes its call after 200 ms. */
static void call_drop(Episode *call, Duration after)
{
    if ((call->start - HOUR) % SECOND != 200 * MILLISECOND)
        call->ending = ENDING_EMPTY;
    else if (call->start >= START && call->start < END)
        *call =
            (Episode){call->serial, call->start, call->start + after, .ending = ENDING_GIVEN_UP};
}

static void drop_in_time(Episode *call)
{
    call_drop(call, 400 * MILLISECOND);
}

static void drop_as_the_client_leaves(Episode *call)
{
    call_drop(call, 800 * MILLISECOND);
}

static void a_client_that_leaves_is_no_timeout_after_slow_work_either(G_GNUC_UNUSED void **state)
{
    const char *yaml =
        PROBES("1/s") "steps: {wait: 5s, expect: {timeout: {calls: out, within: 2s}}}";
    expect(yaml, START, (Rule[3]){work_and_hang, NULL, drop_in_time}, CHECK_HELD, "after 400ms");
    expect(yaml, START, (Rule[3]){work_and_hang, NULL, drop_as_the_client_leaves}, CHECK_UNKNOWN,
           "only when the probe");
}

/* Calls hang until the target dies, which is noticed a little later. */
static void call_hang_until_death(Episode *call, Duration timeout)
{
    Instant death = END + 200 * MILLISECOND;
    call_drop(call, MIN(timeout, death - call->start));
    if (call->start > death + 150 * MILLISECOND)
        call->ending = ENDING_MISSING;
}

static void hang_and_die(Episode *call)
{
    call_hang_until_death(call, HOUR);
}

static void time_out_and_die(Episode *call)
{
    call_hang_until_death(call, 1500 * MILLISECOND);
}

static void a_death_after_the_step_is_no_timeout(G_GNUC_UNUSED void **state)
{
    const char *yaml =
        PROBES("1/s") "steps: {wait: 5s, expect: {timeout: {calls: out, within: 10s}}}";
    expect(yaml, START, (Rule[3]){NULL, NULL, hang_and_die}, CHECK_UNKNOWN, "the target died");
    expect(yaml, START, (Rule[3]){NULL, NULL, time_out_and_die}, CHECK_HELD, "after 1.5s");
}

/* Each request calls at once, and the dependency takes nearly all of its 300 ms. */
static void answer_slowly_or_time_out(Episode *call)
{
    bool hangs = call->start >= START && call->start < END;
    call->end = call->start + (hangs ? 700 : 290) * MILLISECOND;
    call->ending = hangs ? ENDING_GIVEN_UP : ENDING_OK;
}

static void a_slow_dependency_is_not_work_before_the_call(G_GNUC_UNUSED void **state)
{
    expect(PROBES("20/s") "steps: {wait: 5s, expect: {timeout: {calls: out, within: 800ms}}}",
           START, (Rule[3]){work_and_hang, NULL, answer_slowly_or_time_out}, CHECK_HELD,
           "after 700ms");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_shows_only_by_refusals),
        cmocka_unit_test(duplicates_do_not_hide_in_a_backlog),
        cmocka_unit_test(a_spared_route_is_held_to_its_inflight),
        cmocka_unit_test(a_step_that_never_settled_shows_nothing),
        cmocka_unit_test(a_client_that_leaves_is_no_timeout_after_slow_work_either),
        cmocka_unit_test(a_death_after_the_step_is_no_timeout),
        cmocka_unit_test(a_slow_dependency_is_not_work_before_the_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
