#include <math.h>

#include "common/protocol.h"
#include "controller/result.h"

static char *text_read(const json_t *object, const char *key)
{
    return g_strdup(json_string_value(json_object_get(object, key)));
}

/* For the members that a result borrows. */
static const char *word_read(const json_t *object, const char *key)
{
    return g_intern_string(json_string_value(json_object_get(object, key)));
}

static json_t *object_read(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);
    return json_is_object(member) ? json_incref(member) : NULL;
}

static Duration seconds_read(const json_t *object, const char *key)
{
    const json_t *seconds = json_object_get(object, key);
    return json_is_number(seconds) ? llround(json_number_value(seconds) * SECOND) : -1;
}

static void texts_read(const json_t *list, GPtrArray *texts)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            g_ptr_array_add(texts, g_strdup(json_string_value(json_array_get(list, i))));
}

/* The step's notes that start with `lead`, without it; or NULL if it has no notes. */
static json_t *notes_select(const json_t *step, const char *lead)
{
    const json_t *notes = json_object_get(step, "notes");
    json_t *own = notes ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i));
        if (note && g_str_has_prefix(note, lead))
            json_array_append_new(own, json_string(note + strlen(lead)));
    }
    return own;
}

static void host_read(const json_t *host, const char *name, json_t *notes, GArray *hosts)
{
    StepHost read = {
        g_strdup(name), (uint64_t)message_integer(host, "matched"),
        (uint64_t)message_integer(host, "affected"), object_read(host, "plan"),
        json_pack("{so* so*}", "details", object_read(host, "details"), "notes", notes)};
    g_array_append_val(hosts, read);
}

/* Without `by_host`, a step's figures are those of its only host. */
static GArray *hosts_read(const json_t *step)
{
    GArray *hosts = step_hosts_new();
    const json_t *by_host = json_object_get(step, "by_host");
    if (!by_host)
        host_read(step, json_string_value(json_array_get(json_object_get(step, "hosts"), 0)),
                  notes_select(step, ""), hosts);
    for (size_t i = 0; i < json_array_size(by_host); i++) {
        const json_t *host = json_array_get(by_host, i);
        const char *name = message_text(host, "host");
        g_autofree char *lead = g_strconcat(name, ": ", NULL);
        host_read(host, name, notes_select(step, json_array_size(by_host) > 1 ? lead : ""), hosts);
    }
    return hosts;
}

static void steps_read(const json_t *list, GArray *steps, bool *spreads)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *step = json_array_get(list, i);
        StepResult read = {.name = g_strdup(message_text(step, "name")),
                           .fault = word_read(step, "fault"),
                           .summary = g_strdup(message_text(step, "summary")),
                           .depth = (uint8_t)message_integer(step, "depth"),
                           .started = seconds_read(step, "started"),
                           .elapsed = seconds_read(step, "elapsed"),
                           .hosts = hosts_read(step),
                           .matched = (uint64_t)message_integer(step, "matched"),
                           .affected = (uint64_t)message_integer(step, "affected")};
        for (StepStatus status = STEP_PENDING; status <= STEP_INTERRUPTED; status++)
            if (g_str_equal(step_status_name(status), message_text(step, "status")))
                read.status = status;
        *spreads = *spreads || json_object_get(step, "by_host");
        g_array_append_val(steps, read);
    }
}

static void checks_read(const json_t *list, GArray *checks)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *check = json_array_get(list, i), *value = json_object_get(check, "value");
        CheckResult read = {.check = g_strdup(message_text(check, "check")),
                            .phase = g_intern_string(message_text(check, "phase")),
                            .step = text_read(check, "step"),
                            .outcome = CHECK_UNKNOWN,
                            .value = json_is_number(value) ? json_number_value(value) : NAN,
                            .samples = (uint64_t)message_integer(check, "samples"),
                            .note = text_read(check, "note"),
                            .pattern = word_read(check, "pattern"),
                            .figures = object_read(check, "figures"),
                            .breaking_point = object_read(check, "breaking_point")};
        for (CheckOutcome outcome = CHECK_HELD; outcome <= CHECK_UNKNOWN; outcome++)
            if (g_str_equal(check_outcome_name(outcome), message_text(check, "outcome")))
                read.outcome = outcome;
        for (Unit unit = UNIT_NUMBER; unit <= UNIT_SIZE; unit++)
            if (g_str_equal(check_unit_name(unit), message_text(check, "unit")))
                read.unit = unit;
        read.value *= read.unit == UNIT_DURATION ? SECOND : 1;
        g_array_append_val(checks, read);
    }
}

static bool verdict_read(const json_t *json, Verdict *verdict)
{
    for (*verdict = VERDICT_PASSED; *verdict <= VERDICT_ERROR; ++*verdict)
        if (g_str_equal(verdict_name(*verdict), message_text(json, "verdict")))
            return true;
    return false;
}

Result *result_from_json(const json_t *json)
{
    Verdict verdict;
    if (!verdict_read(json, &verdict))
        return NULL;
    Result *result =
        result_new(json_string_value(json_object_get(json, "id")), message_text(json, "name"));
    result_add_finding(result, verdict, message_text(json, "reason"));
    result->dry_run = json_is_true(json_object_get(json, "dry_run"));
    result->seed = message_integer(json, "seed");
    result->elapsed = seconds_read(json, "elapsed");
    result->recovery_time = seconds_read(json, "recovery_time");
    if (json_is_integer(json_object_get(json, "command_status")))
        result->command_status = (int)message_integer(json, "command_status");
    result->limits = object_read(json, "limits");
    steps_read(json_object_get(json, "steps"), result->steps, &result->spreads);
    steps_read(json_object_get(json, "rollback"), result->rollback, &result->spreads);
    checks_read(json_object_get(json, "checks"), result->checks);
    texts_read(json_object_get(json, "left"), result->left);
    texts_read(json_object_get(json, "warnings"), result->warnings);
    return result;
}
