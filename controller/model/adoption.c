/* What an experiment takes over from a file that one of its steps uses. Nothing that guards the
 * used steps is dropped: its abort rules, its limits and its rollback all come along. */
#include "controller/model/model.h"

static bool nodes_agree(const Node *one, const Node *other)
{
    g_autoptr(json_t) first = node_to_json(one), second = node_to_json(other);
    return json_equal(first, second);
}

static void map_add_copy(Node *map, const Node *entry)
{
    node_add(map, node_copy(entry->key), node_copy(entry));
}

static bool adopt_map(Node *root, const Node *used, const char *key, GError **error)
{
    const Node *theirs = node_get(used, key);
    if (node_is_empty(theirs))
        return true;
    if (node_is_empty(node_get(root, key)))
        node_set(root, key, node_new_map());
    Node *ours = node_get(root, key);
    if (theirs->kind != NODE_MAP || ours->kind != NODE_MAP)
        return node_fail(error, ours->kind == NODE_MAP ? theirs : ours, "'%s' is a map", key);
    PTR_ARRAY_FOREACH (const Node, entry, theirs->children) {
        const Node *same = node_get(ours, entry->key->text);
        g_autofree char *position = same ? node_position(same->key) : NULL;
        if (!same)
            map_add_copy(ours, entry);
        else if (!nodes_agree(same, entry))
            return node_fail(
                error, entry->key,
                "'%s' is also under '%s' at %s, and differs; one run can have only one",
                entry->key->text, key, position);
    }
    return true;
}

static void list_add_copies(Node *list, const Node *items, GHashTable *seen)
{
    if (items->kind == NODE_LIST) {
        PTR_ARRAY_FOREACH (const Node, item, items->children)
            list_add_copies(list, item, seen);
    } else if (!seen || !items->text || g_hash_table_add(seen, items->text)) {
        node_append(list, node_copy(items));
    }
}

/* Theirs come first, so that a rollback undoes the last thing first. */
static void adopt_list(Node *root, const Node *used, const char *key, bool distinct)
{
    const Node *theirs = node_get(used, key), *ours = node_get(root, key);
    if (!theirs)
        return;
    g_autoptr(GHashTable) seen = distinct ? g_hash_table_new(g_str_hash, g_str_equal) : NULL;
    Node *both = node_new_list();
    list_add_copies(both, theirs, seen);
    if (ours)
        list_add_copies(both, ours, seen);
    node_set(root, key, both);
}

/* Its own `hosts` stay with its faults. */
static void hosts_hand_down(Node *node, const Node *hosts)
{
    if (!node || node_get(node, "hosts"))
        return;
    if (node_get(node, "fault"))
        map_add_copy(node, hosts);
    if (node->kind == NODE_LIST)
        PTR_ARRAY_FOREACH (Node, child, node->children)
            hosts_hand_down(child, hosts);
    hosts_hand_down(node_get(node, "steps"), hosts);
    hosts_hand_down(node_get(node, "parallel"), hosts);
}

/* A `calls` probe watches, all the time, the hosts that waves are taken from. */
static void probe_take_hosts(Node *probe, const Node *hosts)
{
    if (!hosts || !node_get(probe, "calls") || node_get(probe, "hosts"))
        return;
    map_add_copy(probe, hosts);
    Node *own = node_get(probe, "hosts");
    if (!node_get(own, "waves"))
        return;
    g_ptr_array_remove(own->children, node_get(own, "waves"));
    if (!node_get(own, "count") && !node_get(own, "share"))
        g_ptr_array_remove(own->children, node_get(own, "per"));
    if (own->children->len == 0)
        node_set(probe, "hosts", node_new_scalar("all"));
}

const Node *adoption_hosts(const Node *step, const Node *used, const Node *around)
{
    return node_get(step, "hosts") ?: node_get(used, "hosts") ?: around;
}

/* The keys are checked here, since the used document is never loaded by itself. */
static bool used_check(const Node *used, GError **error)
{
    Experiment scratch = {0};
    bool sound = params_load(used, experiment_params, &scratch, error);
    params_clear(experiment_params, &scratch);
    return sound;
}

bool adoption_take(Node *root, Node *step, Node *used, const Node *around, GError **error)
{
    if (node_get(step, "steps"))
        return node_fail(error, step, "a step cannot have both 'use' and 'steps'");
    if (!used_check(used, error))
        return false;
    const Node *hosts = adoption_hosts(step, used, NULL), *probes = node_get(used, "probes");
    if (hosts)
        hosts_hand_down(node_get(used, "steps"), hosts);
    PTR_ARRAY_FOREACH (Node, probe, probes ? probes->children : NULL)
        probe_take_hosts(probe, hosts ? hosts : around);
    if (!adopt_map(root, used, "probes", error) || !adopt_map(root, used, "limits", error))
        return false;
    adopt_list(root, used, "steady", true);
    adopt_list(root, used, "abort", true);
    adopt_list(root, used, "rollback", false);
    for (const char *const *key = (const char *const[]){"baseline", "recovery", NULL}; *key; key++)
        if (node_get(used, *key) && !node_get(root, *key))
            map_add_copy(root, node_get(used, *key));

    for (const char *const *key = (const char *const[]){"use", "vars", "hosts", NULL}; *key; key++)
        g_ptr_array_remove(step->children, node_get(step, *key));
    if (!node_get(step, "name"))
        map_add_copy(step, node_get(used, "name"));
    map_add_copy(step, node_get(used, "steps"));
    return true;
}
