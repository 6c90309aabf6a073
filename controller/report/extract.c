#include "controller/report/extract.h"

#include "common/protocol.h"
#include "controller/sets.h"

#define HOSTS_MAX 24
#define SENTENCES_MAX 200
#define EVENTS_MAX 2000

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static json_t *object_pick(const json_t *object, const char *const *keys)
{
    json_t *picked = json_object();
    for (; *keys; keys++)
        json_object_set_new(picked, *keys, json_deep_copy(json_object_get(object, *keys)));
    return picked;
}

static json_t *sentences_abridge(const json_t *sentences, size_t limit)
{
    json_t *some = json_array();
    size_t count = json_array_size(sentences);
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append_new(some, json_copy(json_array_get(sentences, i)));
    if (count > limit)
        json_array_append_new(some, json_sprintf("and %zu more", count - limit));
    return some;
}

static int hosts_compare(const void *left, const void *right)
{
    int64_t first = message_integer(*(const json_t *const *)left, "affected");
    int64_t second = message_integer(*(const json_t *const *)right, "affected");
    return (first > second) - (first < second);
}

static json_t *step_extract(const json_t *step)
{
    json_t *extract = object_pick(step, KEYS("name", "fault", "summary", "depth", "status",
                                             "started", "elapsed", "matched", "affected"));
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    json_int_t spared = 0;
    JSON_FOREACH (host, json_object_get(step, "by_host")) {
        g_ptr_array_add(hosts, (void *)host);
        spared += message_integer(host, "affected") == 0;
    }
    g_ptr_array_sort(hosts, hosts_compare);
    json_t *some = json_array();
    for (unsigned i = 0; i < MIN(hosts->len, HOSTS_MAX); i++)
        json_array_append_new(some, object_pick(hosts->pdata[i], KEYS("host", "affected")));
    json_object_update_new(extract,
                           json_pack("{so sI sI so}", "by_host", some, "host_count",
                                     (json_int_t)hosts->len, "spared_count", spared, "notes",
                                     sentences_abridge(json_object_get(step, "notes"), 10)));
    return extract;
}

static json_t *result_extract(const json_t *result)
{
    json_t *extract = object_pick(result, KEYS("checks", "command_status"));
    for (const char *const *key = KEYS("steps", "rollback"); *key; key++) {
        json_t *steps = json_array();
        JSON_FOREACH (step, json_object_get(result, *key))
            json_array_append_new(steps, step_extract(step));
        json_object_set_new(extract, *key, steps);
    }
    for (const char *const *key = KEYS("left", "warnings"); *key; key++)
        json_object_set_new(extract, *key,
                            sentences_abridge(json_object_get(result, *key), SENTENCES_MAX));
    return extract;
}

/* Keeps both ends, and every note. */
static json_t *timeline_abridge(const json_t *timeline)
{
    json_t *some = json_array();
    size_t count = json_array_size(timeline);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(timeline, i);
        if (i < EVENTS_MAX / 2 || count - i <= EVENTS_MAX / 2 ||
            g_str_equal(message_text(entry, "kind"), "note"))
            json_array_append_new(some, json_deep_copy(entry));
        else if (json_array_size(some) == i)
            json_array_append_new(some, json_pack("{sO? ss ss}", "at", json_object_get(entry, "at"),
                                                  "kind", "event", "text",
                                                  "(the events that follow here are left out)"));
    }
    return some;
}

json_t *dossier_extract(const json_t *dossier)
{
    if (!json_is_object(dossier))
        return json_null();
    json_t *extract = object_pick(dossier, KEYS("id", "description", "elapsed", "verdict", "user",
                                                "origin", "phase", "recovery_time", "hosts",
                                                "waiting", "controller", "thresholds"));
    json_int_t started = (json_int_t)json_number_value(json_object_get(dossier, "started"));
    json_object_update_new(
        extract, json_pack("{sI ss so so}", "started", started, "reason", dossier_reason(dossier),
                           "timeline", timeline_abridge(json_object_get(dossier, "timeline")),
                           "result", result_extract(json_object_get(dossier, "result"))));
    const json_t *sets = json_object_get(dossier, "sets");
    g_autofree char *name = sets_hide(sets, message_text(dossier, "name"));
    sets_hide_in_run(sets, extract);
    json_object_set_new(extract, "name", json_text(name));
    return extract;
}

const json_t *dossier_list(const json_t *dossier, const char *key)
{
    return json_object_get(json_object_get(dossier, "result"), key);
}

const char *dossier_reason(const json_t *dossier)
{
    if (*message_text(dossier, "reason"))
        return message_text(dossier, "reason");
    return g_str_equal(message_text(dossier, "verdict"), "running")
               ? "the run has no verdict yet"
               : "the run ended with no verdict";
}

char *dossier_date(const json_t *dossier, const char *format)
{
    g_autoptr(GDateTime) date = g_date_time_new_from_unix_utc(message_integer(dossier, "started"));
    return date ? g_date_time_format(date, format) : g_strdup("");
}

const char *check_where(const json_t *check)
{
    return message_text(check, *message_text(check, "step") ? "step" : "phase");
}

UnitText seconds_text(const json_t *object, const char *key)
{
    const json_t *seconds = json_object_get(object, key);
    return json_is_number(seconds)
               ? units_format(UNIT_DURATION, json_number_value(seconds) * SECOND)
               : (UnitText){""};
}

bool dossier_has_check(const json_t *run, const char *phase, const char *outcome)
{
    JSON_FOREACH (check, dossier_list(run, "checks"))
        if (g_str_equal(message_text(check, "phase"), phase) &&
            g_str_equal(message_text(check, "outcome"), outcome))
            return true;
    return false;
}
