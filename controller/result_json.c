#include <math.h>

#include "common/members.h"
#include "common/protocol.h"
#include "controller/result.h"

static json_t *seconds_or_null(Duration duration)
{
    return duration < 0 ? json_null() : json_real((double)duration / SECOND);
}

static json_t *texts_to_json(const GPtrArray *texts)
{
    json_t *array = json_array();
    PTR_ARRAY_FOREACH (const char, text, texts)
        json_array_append_new(array, json_text(text));
    return array;
}

/* Whole numbers are counts, and add up. Any other figure is one host's own. */
static void details_add(json_t *sum, json_t *details, bool alone)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (details, key, value) {
        uint64_t total = (uint64_t)message_integer(sum, key) + (uint64_t)json_integer_value(value);
        if (alone)
            json_object_set(sum, key, value);
        else if (json_is_integer(value))
            json_object_set_new(sum, key, json_integer((json_int_t)total));
    }
}

json_t *step_result_details(const StepResult *step)
{
    json_t *sum = NULL;
    ARRAY_FOREACH (const StepHost, host, step->hosts) {
        json_t *details = json_object_get(host->counters, "details");
        if (details && !sum)
            sum = json_object();
        details_add(sum, details, step->hosts->len == 1);
    }
    return sum;
}

json_t *step_result_notes(const StepResult *step)
{
    json_t *all = NULL;
    ARRAY_FOREACH (const StepHost, host, step->hosts) {
        const json_t *notes = json_object_get(host->counters, "notes");
        if (notes && !all)
            all = json_array();
        size_t index = 0;
        json_t *note = NULL;
        json_array_foreach (notes, index, note)
            if (json_is_string(note))
                json_array_append_new(
                    all, step->hosts->len == 1
                             ? json_incref(note)
                             : json_sprintf("%s: %s", host->name, json_string_value(note)));
    }
    return all;
}

static json_t *step_host_to_json(const StepHost *host)
{
    return json_pack("{s:o, s:I, s:I, s:O*, s:O*}", "host", json_text(host->name), "matched",
                     (json_int_t)host->matched, "affected", (json_int_t)host->affected, "plan",
                     host->plan, "details", json_object_get(host->counters, "details"));
}

static json_t *step_to_json(const StepResult *step, bool spreads)
{
    bool ran = step->status != STEP_PENDING;
    json_t *names = json_array(), *by_host = spreads ? json_array() : NULL, *plan = NULL;
    ARRAY_FOREACH (const StepHost, host, step->hosts) {
        plan = plan ? plan : host->plan;
        if (host->name)
            json_array_append_new(names, json_text(host->name));
        if (by_host)
            json_array_append_new(by_host, step_host_to_json(host));
    }
    return json_pack(
        "{s:o, s:s?, s:o, s:i, s:s, s:o, s:o, s:o, s:I, s:I, s:O*, s:o*, s:o*, s:o*}", "name",
        json_text(step->name), "fault", step->fault, "summary", json_text(step->summary), "depth",
        (int)step->depth, "status", step_status_name(step->status), "started",
        seconds_or_null(ran ? step->started : -1), "elapsed",
        seconds_or_null(ran ? step->elapsed : -1), "hosts", names, "matched",
        (json_int_t)step->matched, "affected", (json_int_t)step->affected, "plan", plan, "details",
        step_result_details(step), "notes", step_result_notes(step), "by_host", by_host);
}

json_t *steps_to_json(const GArray *steps, bool spreads)
{
    json_t *array = json_array();
    ARRAY_FOREACH (const StepResult, step, steps)
        json_array_append_new(array, step_to_json(step, spreads));
    return array;
}

const char *check_outcome_name(CheckOutcome outcome)
{
    static const char *const outcomes[] = {
        [CHECK_HELD] = "held", [CHECK_BROKEN] = "broken", [CHECK_UNKNOWN] = "unknown"};
    return outcomes[outcome];
}

const char *check_unit_name(Unit unit)
{
    static const char *const units[] = {
        [UNIT_NUMBER] = "number",   [UNIT_DURATION] = "seconds",           [UNIT_SHARE] = "share",
        [UNIT_RATE] = "per second", [UNIT_BANDWIDTH] = "bytes per second", [UNIT_SIZE] = "bytes"};
    return units[unit];
}

static json_t *check_to_json(const CheckResult *check)
{
    bool measured = isfinite(check->value);
    double value = check->unit == UNIT_DURATION ? check->value / SECOND : check->value;
    return json_pack(
        "{s:o, s:s, s:o, s:b, s:s, s:o, s:s, s:o, s:I, s:o, s:s*, s:O*, s:O*}", "check",
        json_text(check->check), "phase", check->phase, "step", json_text_or_null(check->step),
        "ok", check->outcome == CHECK_HELD, "outcome", check_outcome_name(check->outcome), "value",
        measured ? json_real(value) : json_null(), "unit", check_unit_name(check->unit), "text",
        measured ? json_text(units_format(check->unit, check->value).text) : json_null(), "samples",
        (json_int_t)check->samples, "note", json_text_or_null(check->note), "pattern",
        check->pattern, "figures", check->figures, "breaking_point", check->breaking_point);
}

json_t *checks_to_json(const GArray *checks)
{
    json_t *array = json_array();
    ARRAY_FOREACH (const CheckResult, check, checks)
        json_array_append_new(array, check_to_json(check));
    return array;
}

json_t *result_to_json(const Result *result)
{
    json_t *json =
        json_pack("{s:i, s:o, s:o, s:s, s:o, s:b, s:I}", "version", RESULT_VERSION, "id",
                  json_text_or_null(result->id), "name", json_text_or_null(result->name), "verdict",
                  verdict_name(result->verdict), "reason", json_text(result->reason), "dry_run",
                  result->dry_run, "seed", (json_int_t)result->seed);
    json_object_set_new(json, "elapsed", seconds_or_null(result->elapsed));
    json_object_set_new(json, "recovery_time", seconds_or_null(result->recovery_time));
    json_object_set_new(json, "command_status",
                        result->command_status < 0 ? json_null()
                                                   : json_integer(result->command_status));
    json_object_set(json, "limits", result->limits ? result->limits : json_null());
    json_object_set_new(json, "steps", steps_to_json(result->steps, result->spreads));
    json_object_set_new(json, "rollback", steps_to_json(result->rollback, result->spreads));
    json_object_set_new(json, "checks", checks_to_json(result->checks));
    json_object_set_new(json, "left", texts_to_json(result->left));
    json_object_set_new(json, "warnings", texts_to_json(result->warnings));
    return json;
}
