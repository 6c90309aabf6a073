/* What holds of every run: random experiments, in worlds with random troubles. */
#include "tests/unit/controller/simulation.h"

enum { SEEDS = 1000, MOST_STEPS = 26 /* the simulation has room for 31, with the rollback */ };

#define PICK(random, ...)                                                                          \
    pick(random, (const char *const[]){__VA_ARGS__},                                               \
         sizeof(const char *[]){__VA_ARGS__} / sizeof(const char *))

static const char *pick(GRand *random, const char *const *choices, size_t count)
{
    return choices[g_rand_int_range(random, 0, (int)count)];
}

static bool one_in(GRand *random, int count)
{
    return g_rand_int_range(random, 0, count) == 0;
}

static void write_action(GString *yaml, GRand *random)
{
    g_string_append(yaml, PICK(random, DELAY ", for: 300ms", DELAY ", for: 2s",
                               DELAY ", for: 1s, expect: web.p50 < 50ms",
                               DELAY ", for: 2s, until: web.count > 50", KILL ", for: 200ms",
                               "wait: 500ms", "run: [sleep, 400ms]", "run: [sleep, 1ms]",
                               "approve: 'go?', timeout: 3s", "until: web.count > 20, timeout: 1s",
                               DELAY ", for: 500ms", "run: 'false'"));
}

/* Writes a step that comes to at most `room` once it is repeated, and returns how many. */
static int write_step(GString *yaml, GRand *random, int room)
{
    if (room >= 5 && one_in(random, 5)) {
        g_string_append(yaml, "{repeat: 2, steps: [");
        int turn = 1 + write_step(yaml, random, (room - 3) / 2);
        g_string_append(yaml, "]}, ");
        return 1 + 2 * turn;
    }
    int used = 1;
    g_string_append(yaml, "{");
    if (one_in(random, 4))
        g_string_append_printf(yaml, "after: %dms, ", g_rand_int_range(random, 1, 600));
    if (one_in(random, 4))
        g_string_append(yaml, "on_fail: continue, ");
    if (room >= 4 && g_rand_boolean(random)) {
        g_string_append(yaml, PICK(random, "parallel: [", "parallel: [", "steps: [",
                                   "until: web.count > 80, steps: ["));
        for (int left = g_rand_int_range(random, 2, 4); left > 0; left--)
            used += write_step(yaml, random, (room - used) / left);
        g_string_append(yaml, "]");
    } else {
        write_action(yaml, random);
    }
    g_string_append(yaml, "}, ");
    return used;
}

static char *draw_experiment(GRand *random, bool spreads)
{
    GString *yaml = g_string_new(WEB "rollback: [{run: 'true'}]\n");
    if (spreads)
        g_string_append(yaml, PICK(random, "hosts: all\n", "hosts: {count: 1}\n"));
    g_string_append(yaml, PICK(random, "", "abort: web.max > 200ms\n",
                               "steady: web.p50 < 50ms\nbaseline: 300ms\nrecovery: 2s\n"));
    g_string_append(yaml, "steps: [");
    write_step(yaml, random, MOST_STEPS / 2);
    g_string_append(yaml, "{" DELAY ", for: 100ms}, ");
    if (g_rand_boolean(random))
        write_step(yaml, random, MOST_STEPS / 2);
    g_string_append(yaml, "]\n");
    return g_string_free(yaml, false);
}

/* Many come within the first moments, when messages are on their way. */
static Cue draw_cue(GRand *random)
{
    Cue cue = {.kind = one_in(random, 3) ? (CueKind)g_rand_int_range(random, 0, CUE_SUSPEND + 1)
                                         : CUE_APPROVE};
    cue.at = g_rand_int_range(random, 0, one_in(random, 4) ? 500 : 40000) * HOP;
    cue.length = g_rand_int_range(random, 1, 5000) * MILLISECOND;
    return cue;
}

/* The caller frees `yaml`. */
static Scenario draw_scenario(guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    Scenario scenario = {.policy = "{max_share: 100%, require_abort: false}"};
    scenario.hosts = g_rand_boolean(random) ? (unsigned)g_rand_int_range(random, 2, 5) : 0;
    scenario.yaml = draw_experiment(random, scenario.hosts > 0);
    for (size_t i = 0; i < G_N_ELEMENTS(scenario.cues); i++)
        scenario.cues[i] = draw_cue(random);
    scenario.misses = one_in(random, 12);
    scenario.sick.latency = one_in(random, 5) ? 300 * MILLISECOND : 0;
    if (one_in(random, 6)) {
        scenario.refuses = PICK(random, "hello", "open", "plan", "prepare", "apply", "owe");
        scenario.refusal = g_rand_boolean(random) ? ERROR_REFUSED : ERROR_FAILED;
        scenario.refuses_from = (unsigned)g_rand_int_range(random, 0, 4);
    } else if (one_in(random, 15)) {
        scenario.ignores = PICK(random, "plan", "prepare", "apply", "close");
    }
    return scenario;
}

static char *transcribe(const Outcome *run)
{
    g_autoptr(json_t) result = result_to_json(run->result);
    g_autofree char *json = json_dumps(result, 0);
    GString *text = g_string_new(run->events->str);
    ARRAY_FOREACH (const Trace, trace, run->trace)
        g_string_append_printf(text, "%" G_GINT64_FORMAT " %s\n", trace->at, trace->what);
    return g_string_free(g_string_append(text, json), false);
}

static bool acts(const StepResult *step)
{
    return step->fault || step->runs_program;
}

/* A fault that could not start has failed without beginning. */
static bool has_begun(const StepResult *step)
{
    return step->status != STEP_PENDING &&
           (!step->fault || step->status != STEP_FAILED || step->elapsed > 0);
}

static bool is_list(const Outcome *run, unsigned index)
{
    return index + 1 < run->result->steps->len &&
           outcome_step(run, index + 1)->depth > outcome_step(run, index)->depth;
}

/* Each of these returns what is wrong, or NULL. */

static const char *judge_rollback(const Outcome *run)
{
    bool began = false;
    for (unsigned i = 0; i < run->result->steps->len; i++)
        began |= !is_list(run, i) && has_begun(outcome_step(run, i));
    Duration rollback = outcome_time(run, "start true");
    bool applied = false;
    ARRAY_FOREACH (const Trace, trace, run->trace) {
        if (!g_str_has_prefix(trace->what, "apply"))
            continue;
        applied = true;
        if (rollback >= 0 && trace->at > rollback)
            return "a fault was applied after the rollback";
    }
    if (began && rollback < 0)
        return "a step began, but the rollback did not run";
    /* An `apply` that was never confirmed may have struck. */
    return !began && !applied && rollback >= 0 ? "the rollback ran, but no step began" : NULL;
}

static const char *judge_pass(const Outcome *run)
{
    ARRAY_FOREACH (const StepResult, step, run->result->steps) {
        if (step->status == STEP_FAILED || (acts(step) && step->status != STEP_DONE))
            return "it passed with a step that was not done";
        if (!step->fault)
            continue;
        ARRAY_FOREACH (const StepHost, host, step->hosts)
            if (!host->affected)
                return "it passed with a host that was not struck";
        if (!step->affected)
            return "it passed with a fault that did not strike";
    }
    ARRAY_FOREACH (const CheckResult, check, run->result->checks)
        if (check->outcome != CHECK_HELD)
            return "it passed with a check that did not hold";
    return run->owed || run->result->left->len ? "it passed with something to undo" : NULL;
}

static const char *judge(const Scenario *scenario, const Outcome *run)
{
    g_auto(Outcome) again = simulate(scenario);
    g_autofree char *first = transcribe(run);
    g_autofree char *second = transcribe(&again);
    if (!g_str_equal(first, second))
        return "the same seed gave another trace";
    if (run->abandoned && !scenario->ignores)
        return "a fault was left to the agent";
    return judge_rollback(run) ?: run->result->verdict == VERDICT_PASSED ? judge_pass(run) : NULL;
}

/* `simulate` itself fails if a run does not end, or ends with a fault active. */
static void every_run_keeps_its_promises(void **state G_GNUC_UNUSED)
{
    static const Verdict expected[] = {VERDICT_PASSED,  VERDICT_INCONCLUSIVE, VERDICT_FAILED,
                                       VERDICT_ABORTED, VERDICT_REFUSED,      VERDICT_ERROR};
    unsigned counts[G_N_ELEMENTS(expected)] = {0};
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        Scenario scenario = draw_scenario(seed);
        g_autofree char *yaml = (char *)scenario.yaml;
        g_auto(Outcome) run = simulate(&scenario);
        const char *flaw = judge(&scenario, &run);
        if (flaw)
            fail_msg("seed %u: %s\n%s%s%s: %s", seed, flaw, yaml, run.events->str,
                     verdict_name(run.result->verdict), run.result->reason);
        for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
            counts[i] += run.result->verdict == expected[i];
    }
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        print_message("%s: %u\n", verdict_name(expected[i]), counts[i]);
        assert_true(counts[i] > SEEDS / 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_run_keeps_its_promises)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
