#include "controller/result.h"

#define REASON_MAX_FINDINGS 3

const char *step_status_name(StepStatus status)
{
    static const char *const names[] = {
        [STEP_PENDING] = "skipped", [STEP_RUNNING] = "running",         [STEP_DONE] = "done",
        [STEP_FAILED] = "failed",   [STEP_INTERRUPTED] = "interrupted",
    };
    return names[status];
}

static void step_result_clear(void *data)
{
    StepResult *step = data;
    g_free(step->name);
    g_free(step->summary);
    g_array_unref(step->hosts);
}

static void step_host_clear(void *data)
{
    StepHost *host = data;
    g_free(host->name);
    json_decref(host->plan);
    json_decref(host->counters);
}

static void check_result_clear(void *data)
{
    CheckResult *check = data;
    g_free(check->check);
    g_free(check->step);
    g_free(check->note);
    json_decref(check->figures);
    json_decref(check->breaking_point);
}

static GArray *owning_array_new(size_t size, GDestroyNotify clear)
{
    GArray *array = g_array_new(false, true, size);
    g_array_set_clear_func(array, clear);
    return array;
}

GArray *step_hosts_new(void)
{
    return owning_array_new(sizeof(StepHost), step_host_clear);
}

Result *result_new(const char *id, const char *name)
{
    Result *result = g_new(Result, 1);
    *result = (Result){
        .id = g_strdup(id),
        .name = g_strdup(name),
        .verdict = VERDICT_PASSED,
        .reason = g_strdup(""),
        .recovery_time = -1,
        .command_status = -1,
        .steps = owning_array_new(sizeof(StepResult), step_result_clear),
        .rollback = owning_array_new(sizeof(StepResult), step_result_clear),
        .checks = owning_array_new(sizeof(CheckResult), check_result_clear),
        .left = g_ptr_array_new_with_free_func(g_free),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    return result;
}

Result *result_from_error(const char *name, const GError *error)
{
    Result *result = result_new(NULL, name);
    result_add_finding(result, verdict_of_error(error), error->message);
    return result;
}

void result_free(Result *result)
{
    if (!result)
        return;
    g_free(result->id);
    g_free(result->name);
    g_free(result->reason);
    g_array_unref(result->steps);
    g_array_unref(result->rollback);
    g_array_unref(result->checks);
    g_ptr_array_unref(result->left);
    g_ptr_array_unref(result->warnings);
    json_decref(result->limits);
    g_free(result);
}

void result_add_finding(Result *result, Verdict verdict, const char *text)
{
    if (verdict_outranks(result->verdict, verdict))
        return;
    if (verdict != result->verdict)
        result->findings = 0;
    result->verdict = verdict;
    if (++result->findings > REASON_MAX_FINDINGS + 1)
        return;
    g_autofree char *earlier = result->reason;
    if (result->findings > REASON_MAX_FINDINGS)
        text = "and more";
    result->reason = result->findings == 1 ? g_strdup(text) : g_strjoin("; ", earlier, text, NULL);
}

void result_add_left(Result *result, const char *what)
{
    if (g_ptr_array_find_with_equal_func(result->left, what, g_str_equal, NULL))
        return;
    g_ptr_array_add(result->left, g_strdup(what));
    g_autofree char *text = g_strconcat("still in place: ", what, NULL);
    result_add_finding(result, VERDICT_ERROR, text);
}

int result_exit_status(const Result *result)
{
    return result->command_status > 0 ? result->command_status : (int)result->verdict;
}
