#include "controller/fleet/tally.h"

#include "common/protocol.h"

struct Tally {
    json_t *groups; /* by the text of their value */
};

Tally *tally_new(void)
{
    Tally *tally = g_new(Tally, 1);
    tally->groups = json_object();
    return tally;
}

void tally_free(Tally *tally)
{
    json_decref(tally->groups);
    g_free(tally);
}

void tally_add(Tally *tally, const json_t *value, const char *host)
{
    g_autofree char *key = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
    if (!key)
        return;
    if (!json_object_get(tally->groups, key))
        json_object_set_new(tally->groups, key,
                            json_pack("{s:o, s:[]}", "value", json_deep_copy(value), "hosts"));
    json_array_append_new(json_object_get(json_object_get(tally->groups, key), "hosts"),
                          json_text(host ? host : ""));
}

json_t *tally_groups(const Tally *tally)
{
    json_t *groups = json_array(), *group = NULL;
    const char *key = NULL;
    json_object_foreach (tally->groups, key, group)
        json_array_append(groups, group);
    return groups;
}
