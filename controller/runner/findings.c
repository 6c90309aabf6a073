/* Checks, put into words. */
#include <math.h>

#include "common/protocol.h"
#include "common/text.h"
#include "controller/runner/state.h"

const CheckResult *checks_label(Runner *runner, unsigned first, const char *phase, const char *step)
{
    const GArray *checks = runner->result->checks;
    const CheckResult *worst = NULL;
    for (unsigned i = first; i < checks->len; i++) {
        CheckResult *check = &g_array_index(checks, CheckResult, i);
        check->phase = phase;
        check->step = g_strdup(step);
        if (check->outcome != CHECK_HELD &&
            (!worst || (check->outcome == CHECK_BROKEN && worst->outcome != CHECK_BROKEN)))
            worst = check;
    }
    return worst;
}

char *check_describe(const CheckResult *check)
{
    g_autoptr(GString) facts = g_string_new(NULL);
    if (!isnan(check->value) && !check->pattern)
        g_string_printf(facts, "measured %s", units_format(check->unit, check->value).text);
    if (check->note)
        text_join(facts, ", ", check->note);
    if (check->breaking_point)
        text_join(facts, ", ", message_text(check->breaking_point, "text"));
    return g_strdup_printf("%s (%s)", check->check, facts->str);
}

char *findings_report_aborts(Runner *runner)
{
    unsigned first = runner->result->checks->len;
    monitor_report_aborts(runner->monitor, runner->result->checks);
    const CheckResult *tripped = checks_label(runner, first, "abort", NULL);
    if (!tripped)
        return NULL;
    g_autofree char *check = check_describe(tripped);
    if (tripped->outcome == CHECK_UNKNOWN) {
        runner_find(runner, VERDICT_INCONCLUSIVE, "an abort rule was never judged: %s", check);
        return NULL;
    }
    return g_strdup_printf("an abort rule tripped%s: %s",
                           runner->begun ? "" : " before the first step", check);
}

void findings_report_recovery(Runner *runner)
{
    Result *result = runner->result;
    const Recovery *recovery = runner->recovery;
    unsigned first = result->checks->len;
    recovery_report(recovery, result->checks);
    const CheckResult *worst = checks_label(runner, first, "recovery", NULL);
    g_autofree char *check = worst ? check_describe(worst) : NULL;
    UnitText allowed = duration_format(runner->experiment->recovery);
    CheckOutcome in_time = recovery_outcome_in_time(recovery);
    bool broken = in_time == CHECK_BROKEN || (worst && worst->outcome == CHECK_BROKEN);
    Verdict verdict = broken ? VERDICT_FAILED : VERDICT_INCONCLUSIVE;

    result->recovery_time = worst ? -1 : recovery_time(recovery);
    if (worst && broken)
        runner_find(runner, verdict, "the steady state did not return within %s: %s", allowed.text,
                    check);
    else if (worst)
        runner_find(runner, verdict, "the recovery cannot be judged: %s", check);
    else if (in_time != CHECK_HELD)
        runner_find(runner, verdict, "the steady state %s after %s, and 'recovery' allows %s",
                    broken ? "returned only" : "could be shown only",
                    duration_format(result->recovery_time).text, allowed.text);
}

static unsigned count_checks(const Result *result, const char *phase)
{
    unsigned count = 0;
    ARRAY_FOREACH (const CheckResult, check, result->checks)
        count += g_str_equal(check->phase, phase);
    return count;
}

static void describe_pass(const Runner *runner, GString *text)
{
    const Result *result = runner->result;
    unsigned faults = 0;
    PTR_ARRAY_FOREACH (const Task, task, runner->tasks)
        faults += task->applied > 0;
    unsigned expectations = count_checks(result, "step");

    g_string_append(text, faults == 0   ? "the steps ran, with no fault"
                          : faults == 1 ? "the fault struck"
                                        : "every fault struck");
    if (result->command_status == 0)
        g_string_append(text, ", the command succeeded");
    if (expectations > 0)
        text_join(text, ", ",
                  expectations == 1 ? "the expectation held" : "every expectation held");
    if (count_checks(result, "abort") > 0)
        g_string_append(text, ", no abort rule tripped");
    if (result->recovery_time == 0)
        g_string_append(text, ", the steady state held afterwards");
    else if (result->recovery_time > 0)
        g_string_append_printf(text, ", the steady state returned after %s",
                               duration_format(result->recovery_time).text);
    else if (expectations == 0 && result->command_status < 0)
        g_string_append(text, "; nothing was checked, as there is no 'steady' or 'expect'");
}

void findings_conclude(Runner *runner)
{
    Result *result = runner->result;
    if (result->verdict != VERDICT_PASSED)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    if (result->dry_run)
        g_string_append(text, "this was a dry run: nothing was touched, and nothing was checked");
    else
        describe_pass(runner, text);
    result_add_finding(result, VERDICT_PASSED, text->str);
}
