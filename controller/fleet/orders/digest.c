#include "controller/fleet/orders/digest.h"

#include "common/protocol.h"
#include "controller/fleet/orders/grouping.h"
#include "controller/result.h"

/* `item` is each element of the array `key` of a reply, which may be NULL. */
#define REPLY_FOREACH(item, reply, key)                                                            \
    for (size_t item##_at = 0; ((item) = json_array_get(json_object_get(reply, key), item##_at));  \
         item##_at++)

static void member_append(json_t *object, const char *key, json_t *value)
{
    json_array_append_new(json_object_get(object, key), value);
}

static json_t *object_values(json_t *object)
{
    json_t *values = json_array();
    for (void *item = json_object_iter(object); item; item = json_object_iter_next(object, item))
        json_array_append(values, json_object_iter_value(item));
    return values;
}

/* Each is led by its host's name. */
static json_t *sentences_gather(const GPtrArray *answers, const char *key)
{
    json_t *sentences = json_array();
    const json_t *sentence = NULL;
    PTR_ARRAY_FOREACH (const Answer, answer, answers)
        REPLY_FOREACH (sentence, answer->reply, key) {
            const char *text = json_string_value(sentence);
            json_array_append_new(sentences,
                                  json_sprintf("%s: %s", answer->name, text ? text : ""));
        }
    return sentences;
}

json_t *digest_new(const GPtrArray *answers)
{
    json_t *unanswered = json_array();
    PTR_ARRAY_FOREACH (const Answer, answer, answers)
        if (answer->error)
            json_array_append_new(unanswered,
                                  json_pack("{s:s, s:o}", "host", answer->name, "reason",
                                            json_text(answer->error->message)));
    int answered = (int)(answers->len - json_array_size(unanswered));
    return json_pack("{s:i, s:i, s:o, s:o, s:[]}", "asked", (int)answers->len, "answered", answered,
                     "unanswered", unanswered, "left", sentences_gather(answers, "left"),
                     "problems");
}

void digest_add_problem(json_t *digest, const char *what, const GError *error)
{
    g_autofree char *sentence = g_strdup_printf("%s: %s", what, error->message);
    member_append(digest, "problems", json_text(sentence));
}

/* The entry of `runs` for the run that `item` is about, which now has this host too. A new one
 * takes the members of `item` that `keys` names. */
static json_t *run_enter(json_t *runs, const json_t *item, const char *const *keys,
                         const char *host)
{
    const char *id = message_text(item, "run");
    json_t *run = json_object_get(runs, id);
    if (!run) {
        run = json_pack("{s:s, s:[]}", "run", id, "hosts");
        for (; *keys; keys++)
            json_object_set(run, *keys, json_object_get(item, *keys));
        json_object_set_new(runs, id, run);
    }
    member_append(run, "hosts", json_string(host));
    return run;
}

static json_t *debts_gather(const GPtrArray *answers)
{
    g_autoptr(json_t) debts = json_object();
    const json_t *debt = NULL;
    PTR_ARRAY_FOREACH (const Answer, answer, answers)
        REPLY_FOREACH (debt, answer->reply, "owed")
            run_enter(debts, debt, (const char *[]){"name", "rollback", NULL}, answer->name);
    return object_values(debts);
}

static void run_add_faults(json_t *run, const json_t *listed, const char *host)
{
    if (!json_object_get(run, "faults"))
        json_object_set_new(run, "faults", json_array());
    json_t *fault = NULL;
    REPLY_FOREACH (fault, listed, "faults") {
        json_t *entry = json_pack("{s:s}", "host", host);
        json_object_update_missing(entry, fault);
        member_append(run, "faults", entry);
    }
}

void digest_add_status(json_t *digest, const GPtrArray *answers)
{
    static const char *const keys[] = {"name", "phase", "age_ms", "gates", NULL};
    g_autoptr(json_t) runs = json_object();
    json_t *halted = json_array();
    const json_t *run = NULL;
    PTR_ARRAY_FOREACH (const Answer, answer, answers) {
        if (json_is_true(json_object_get(answer->reply, "halted")))
            json_array_append_new(halted, json_string(answer->name));
        REPLY_FOREACH (run, answer->reply, "runs")
            run_add_faults(run_enter(runs, run, keys, answer->name), run, answer->name);
    }
    json_object_update_new(digest,
                           json_pack("{s:o, s:o, s:o}", "runs", object_values(runs), "halted_hosts",
                                     halted, "owed", debts_gather(answers)));
}

void digest_add_halt(json_t *digest, const GPtrArray *answers)
{
    g_autoptr(json_t) stopped = json_object();
    json_t *id = NULL;
    PTR_ARRAY_FOREACH (const Answer, answer, answers)
        REPLY_FOREACH (id, answer->reply, "stopped")
            if (json_is_string(id))
                json_object_set(stopped, json_string_value(id), id);
    json_object_set_new(digest, "stopped", object_values(stopped));
}

void digest_add_recover(json_t *digest, const GPtrArray *answers)
{
    json_object_set_new(digest, "undone", sentences_gather(answers, "undone"));
    json_object_set_new(digest, "owed", debts_gather(answers));
}

void digest_add_doctor(json_t *digest, const GPtrArray *answers)
{
    g_autoptr(Grouping) grouping = grouping_new();
    PTR_ARRAY_FOREACH (const Answer, answer, answers) {
        if (answer->error)
            continue;
        g_autoptr(json_t) findings =
            json_pack("{s:O?, s:O?}", "faults", json_object_get(answer->reply, "faults"), "limits",
                      json_object_get(answer->reply, "limits"));
        grouping_add(grouping, findings, answer->name);
    }
    json_t *groups = grouping_list(grouping);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        json_t *group = json_array_get(groups, i);
        json_object_update(group, json_object_get(group, "value"));
        json_object_del(group, "value");
    }
    json_object_set_new(digest, "groups", groups);
}

bool status_has_run(const void *prefix, const json_t *status)
{
    const json_t *run = NULL;
    REPLY_FOREACH (run, status, "runs")
        if (g_str_has_prefix(message_text(run, "run"), prefix))
            return true;
    return false;
}

char *answers_find_run(const GPtrArray *answers, const char *prefix, GError **error)
{
    const char *found = NULL;
    bool several = false;
    const json_t *run = NULL;
    PTR_ARRAY_FOREACH (const Answer, answer, answers)
        REPLY_FOREACH (run, answer->reply, "runs") {
            const char *id = message_text(run, "run");
            if (g_str_equal(id, prefix))
                return g_strdup(id);
            if (!*prefix || !g_str_has_prefix(id, prefix))
                continue;
            several |= found && !g_str_equal(found, id);
            found = id;
        }
    if (found && !several)
        return g_strdup(found);
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "%s '%s'; 'squall status' lists the runs",
                several ? "several runs start with" : "there is no run", prefix);
    return NULL;
}

int debts_find(const json_t *reply, const char *run)
{
    const json_t *debt = NULL;
    REPLY_FOREACH (debt, reply, "owed")
        if (g_str_equal(message_text(debt, "run"), run))
            return (int)debt_at;
    return -1;
}

static int key_compare(const void *one, const void *other)
{
    return strcmp(one, other);
}

static json_t *labels_describe(GHashTable *labels)
{
    json_t *object = json_object();
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(labels), key_compare);
    for (const GList *key = keys; key; key = key->next)
        json_object_set_new(object, key->data, json_text(g_hash_table_lookup(labels, key->data)));
    return object;
}

static json_t *host_describe(const Answer *answer)
{
    bool halted = json_is_true(json_object_get(answer->reply, "halted"));
    const char *state = answer->error ? "down" : halted ? "halted" : "up";
    json_t *host = json_pack("{s:s, s:o, s:s, s:O?, s:n, s:[]}", "name", answer->name, "labels",
                             labels_describe(answer->host->labels), "state", state, "squall",
                             json_object_get(answer->hello, "version"), "supported", "active");
    if (answer->error)
        json_object_set_new(host, "reason", json_text(answer->error->message));
    json_t *run = NULL, *fault = NULL;
    REPLY_FOREACH (run, answer->reply, "runs")
        REPLY_FOREACH (fault, run, "faults") {
            json_t *entry = json_pack("{s:s}", "run", message_text(run, "run"));
            json_object_update_missing(entry, fault);
            member_append(host, "active", entry);
        }
    return host;
}

void digest_add_hosts(json_t *digest, const GPtrArray *answers)
{
    json_object_set_new(digest, "hosts", json_array());
    PTR_ARRAY_FOREACH (const Answer, answer, answers)
        member_append(digest, "hosts", host_describe(answer));
}

void digest_add_support(json_t *digest, const GPtrArray *answers)
{
    for (unsigned i = 0; i < answers->len; i++) {
        const Answer *answer = answers->pdata[i];
        json_t *host = json_array_get(json_object_get(digest, "hosts"), i);
        if (!json_object_get(answer->reply, "faults"))
            continue;
        json_object_set_new(host, "supported", json_array());
        const json_t *fault = NULL;
        REPLY_FOREACH (fault, answer->reply, "faults")
            if (json_is_true(json_object_get(fault, "supported")))
                member_append(host, "supported", json_string(message_text(fault, "fault")));
    }
}

static bool digest_has(const json_t *digest, const char *key)
{
    return json_array_size(json_object_get(digest, key)) > 0;
}

const char *digest_fault(const json_t *digest, bool silence_fails)
{
    if (digest_has(digest, "left"))
        return STILL_IN_PLACE;
    if (digest_has(digest, "problems"))
        return json_string_value(json_array_get(json_object_get(digest, "problems"), 0));
    if (silence_fails && digest_has(digest, "unanswered"))
        return "Not every host confirmed.";
    return NULL;
}

json_t *reply_publish(json_t *reply, const char *failure)
{
    json_t *object = json_pack("{s:i}", "version", RESULT_VERSION);
    if (failure) {
        json_object_set_new(object, "verdict", json_string(verdict_name(VERDICT_ERROR)));
        json_object_set_new(object, "reason", json_text(failure));
    }
    json_object_update(object, reply);
    json_object_del(object, "type");
    json_object_del(object, "id");
    return object;
}
