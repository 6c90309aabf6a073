#include "controller/fleet/orders/grouping.h"

#include "common/protocol.h"

struct Grouping {
    json_t *groups; /* by the text of their value */
};

Grouping *grouping_new(void)
{
    Grouping *grouping = g_new(Grouping, 1);
    grouping->groups = json_object();
    return grouping;
}

void grouping_free(Grouping *grouping)
{
    json_decref(grouping->groups);
    g_free(grouping);
}

void grouping_add(Grouping *grouping, const json_t *value, const char *host)
{
    g_autofree char *key = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
    if (!key)
        return;
    if (!json_object_get(grouping->groups, key))
        json_object_set_new(grouping->groups, key,
                            json_pack("{s:o, s:[]}", "value", json_deep_copy(value), "hosts"));
    json_array_append_new(json_object_get(json_object_get(grouping->groups, key), "hosts"),
                          json_text(host ? host : ""));
}

json_t *grouping_list(const Grouping *grouping)
{
    json_t *groups = json_array(), *group = NULL;
    const char *key = NULL;
    json_object_foreach (grouping->groups, key, group)
        json_array_append(groups, group);
    return groups;
}
