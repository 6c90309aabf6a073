#include "controller/fleet/hosts/salvage.h"

#include "common/document.h"
#include "controller/fleet/hosts/way.h"

/* Only the keys that say how the host is reached. */
static Node *entry_strip(const Node *entry, bool inventory)
{
    Node *stripped = node_new_map();
    for (const Param *row = way_params; inventory && row->name; row++)
        if (node_get(entry, row->name))
            node_set(stripped, row->name, node_copy(node_get(entry, row->name)));
    return stripped;
}

/* Takes ownership of `hosts`. */
static Roster *roster_from_hosts(Node *hosts, const char *path, bool inventory)
{
    g_autoptr(Node) document = node_new_map();
    node_set(document, "hosts", hosts);
    return roster_from_node(document, path, inventory, NULL);
}

static void entry_salvage(Node *hosts, const Node *entry, const char *path, bool inventory)
{
    Node *alone = node_new_map();
    node_add(alone, node_copy(entry->key), entry_strip(entry, inventory));
    g_autoptr(Roster) trial = roster_from_hosts(alone, path, inventory);
    /* After a flaw, a halt goes to this host anyway. */
    if (trial && !trial->here->name)
        node_add(hosts, node_copy(entry->key), entry_strip(entry, inventory));
}

Roster *roster_salvage(const char *path, bool inventory, GError **flaw)
{
    g_autoptr(Node) document = document_load_large(path, flaw);
    Roster *roster = document ? roster_from_node(document, path, inventory, flaw) : NULL;
    if (roster)
        return roster;
    const Node *entries = node_get(document, "hosts");
    Node *hosts = node_new_map();
    if (entries && entries->kind == NODE_MAP)
        PTR_ARRAY_FOREACH (const Node, entry, entries->children)
            entry_salvage(hosts, entry, path, inventory);
    roster = roster_from_hosts(hosts, path, inventory);
    return roster ? roster : roster_new();
}
