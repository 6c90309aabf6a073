#include "controller/fleet/hosts/roster.h"

#include <arpa/inet.h>

#include "common/document.h"
#include "common/label.h"
#include "common/param_words.h"
#include "common/text.h"
#include "controller/fleet/hosts/way.h"

#define NAME_MAX_LENGTH 63
#define LISTED_HOSTS 3

bool host_name_check(const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");
    if (g_str_equal(name, "all") || g_str_equal(name, "others"))
        return raise_error(error, ERROR_INVALID,
                           "'%s' cannot name a host, since experiments select hosts by it", name);
    if (g_ascii_isalnum(*name) && !name[length] && length <= NAME_MAX_LENGTH)
        return true;
    g_autofree char *shown = text_abridge(name, NAME_MAX_LENGTH);
    return raise_error(error, ERROR_INVALID,
                       "'%s' cannot name a host; use up to %d letters, digits, dots, dashes and "
                       "underscores, and start with a letter or digit",
                       shown, NAME_MAX_LENGTH);
}

static GHashTable *labels_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

/* A label that looks like another, and is not, would put its host in a group of its own. */
static bool label_text_check(const Node *node, GError **error)
{
    g_autofree char *shown = text_printable(node->text, -1);
    gunichar last = g_utf8_get_char(g_utf8_prev_char(strchr(shown, '\0')));
    if (g_str_equal(shown, node->text) && !g_unichar_isspace(g_utf8_get_char(shown)) &&
        !g_unichar_isspace(last))
        return true;
    return node_fail(error, node,
                     "a label cannot hold a control character, or start or end with a space");
}

static bool labels_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                         GError **error)
{
    if (node->kind != NODE_MAP && !node_is_empty(node))
        return node_fail(error, node, "labels are a map, such as {role: web, zone: a}");
    GHashTable *labels = *(GHashTable **)value = labels_new();
    PTR_ARRAY_FOREACH (const Node, label, node->children) {
        const char *key = label->key->text;
        if (node_is_empty(label))
            return node_fail(error, label->key, "label '%s' has no value; write it as 'KEY: VALUE'",
                             key);
        if (!node_scalar(label, error) || !label_text_check(label->key, error) ||
            !label_text_check(label, error))
            return false;
        if (!g_hash_table_insert(labels, label_compose(key), label_compose(label->text)))
            return node_fail(error, label->key,
                             "label '%s' is given twice, with its accents spelt in two ways", key);
    }
    return true;
}

static void labels_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    g_clear_pointer((GHashTable **)value, g_hash_table_unref);
}

static bool address_parse(const Param *param, const Node *node, void *value, GError **error)
{
    if (!param_text.parse(param, node, value, error))
        return false;
    struct in6_addr address;
    return inet_pton(strchr(node->text, ':') ? AF_INET6 : AF_INET, node->text, &address) == 1 ||
           node_fail(error, node, "expected an IP address, with no port or prefix");
}

static const ParamType param_labels = {"MAP", sizeof(GHashTable *), labels_parse, NULL,
                                       labels_clear};
static const ParamType param_address = {"ADDRESS", sizeof(char *), address_parse, NULL,
                                        param_text_clear};

const Param host_params[] = {
    {"labels", &param_labels, offsetof(Host, labels), .help = "what experiments select it by"},
    {"addresses", &param_address, offsetof(Host, addresses), "how other hosts reach it",
     .flags = PARAM_LIST},
    {0},
};

static void host_free(void *data)
{
    Host *host = data;
    params_clear(host_params, host);
    g_strfreev(host->argv);
    g_free(host->name);
    g_free(host);
}

static bool host_take_way(Host *host, const Way *way, const Node *entry, Roster *roster,
                          GError **error)
{
    if (!way_check(way, entry, error))
        return false;
    if (way->local && roster->here)
        return node_fail(error, entry->key, "%s is the local host already", roster->here->name);
    if (way->local)
        roster->here = host;
    else
        host->argv = way_command_line(way);
    return true;
}

static bool roster_add(Roster *roster, const Node *entry, bool inventory, GError **error)
{
    if (!host_name_check(entry->key->text, error))
        return node_locate(error, entry->key);
    Host *host = g_new0(Host, 1);
    host->name = g_strdup(entry->key->text);
    g_ptr_array_add(roster->hosts, host);
    g_hash_table_insert(roster->by_name, host->name, host);
    g_auto(Way) way = {0};
    const Binding bindings[] = {{host_params, host}, {way_params, &way}};
    if (!params_load_all(node_is_empty(entry) ? NULL : entry, bindings, inventory ? 2 : 1, error))
        return false;
    if (!host->labels)
        host->labels = labels_new();
    return !inventory || host_take_way(host, &way, entry, roster, error);
}

/* The field borrows the node, which may be large. */
static bool entries_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                          GError **error)
{
    if (node->kind != NODE_MAP && !node_is_empty(node))
        return node_fail(error, node, "'hosts' is a map from each host's name to its keys");
    if (node->children && node->children->len > ROSTER_MAX_HOSTS)
        return node_fail(error, node, "more than %d hosts", ROSTER_MAX_HOSTS);
    *(const GPtrArray **)value = node->children;
    return true;
}

static const ParamType param_entries = {"MAP", sizeof(GPtrArray *), entries_parse, NULL, NULL};

const Param roster_params[] = {
    {"hosts", &param_entries, 0, "a map from each host's name to its keys",
     .flags = PARAM_REQUIRED},
    {0},
};

static int host_compare(const void *left, const void *right)
{
    return strcmp((*(Host *const *)left)->name, (*(Host *const *)right)->name);
}

static Roster *roster_begin(const char *origin)
{
    Roster *roster = g_new0(Roster, 1);
    roster->origin = g_strdup(origin);
    roster->hosts = g_ptr_array_new_with_free_func(host_free);
    roster->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    return roster;
}

static Roster *roster_finish(Roster *roster)
{
    g_ptr_array_sort(roster->hosts, host_compare);
    unsigned index = 0;
    PTR_ARRAY_FOREACH (Host, host, roster->hosts)
        host->index = index++;
    if (!roster->here) {
        roster->here = g_new(Host, 1);
        *roster->here = (Host){.index = index, .labels = labels_new()};
    }
    return roster;
}

Roster *roster_new(void)
{
    return roster_finish(roster_begin(NULL));
}

Roster *roster_from_node(const Node *document, const char *origin, bool inventory, GError **error)
{
    const GPtrArray *entries = NULL;
    if (!params_load(document, roster_params, &entries, error))
        return NULL;
    if (inventory && (!entries || entries->len == 0)) {
        node_set_error(error, node_get(document, "hosts"), "an inventory needs at least one host");
        return NULL;
    }
    g_autoptr(Roster) roster = roster_begin(origin);
    PTR_ARRAY_FOREACH (const Node, entry, entries)
        if (!roster_add(roster, entry, inventory, error))
            return NULL;
    return roster_finish(g_steal_pointer(&roster));
}

static Roster *roster_load(const char *path, bool inventory, GError **error)
{
    g_autoptr(Node) document = document_load_large(path, error);
    return document ? roster_from_node(document, path, inventory, error) : NULL;
}

Roster *roster_load_inventory(const char *path, GError **error)
{
    return roster_load(path, true, error);
}

Roster *roster_load_enrolled(const char *path, GError **error)
{
    return roster_load(path, false, error);
}

void roster_free(Roster *roster)
{
    if (!roster)
        return;
    if (roster->here && !roster->here->name)
        host_free(roster->here);
    g_hash_table_unref(roster->by_name);
    g_ptr_array_unref(roster->hosts);
    g_free(roster->origin);
    g_free(roster);
}

char *hosts_list(const GPtrArray *hosts)
{
    GString *list = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(hosts->len, LISTED_HOSTS); i++) {
        const Host *host = hosts->pdata[i];
        text_join(list, ", ", host->name ? host->name : "this host");
    }
    if (hosts->len > LISTED_HOSTS)
        g_string_append_printf(list, " and %u more", hosts->len - LISTED_HOSTS);
    return g_string_free(list, FALSE);
}

const char *host_label(const Host *host, const char *key)
{
    const char *value = key ? g_hash_table_lookup(host->labels, key) : NULL;
    return value && *value ? value : NULL;
}

GHashTable *roster_label_keys(const Roster *roster)
{
    GHashTable *keys = g_hash_table_new(g_str_hash, g_str_equal);
    PTR_ARRAY_FOREACH (const Host, host, roster->hosts) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, host->labels);
        for (void *key; g_hash_table_iter_next(&each, &key, NULL);)
            g_hash_table_add(keys, key);
    }
    return keys;
}

GHashTable *hosts_label_values(const GPtrArray *hosts, const char *key)
{
    GHashTable *values = g_hash_table_new(g_str_hash, g_str_equal);
    PTR_ARRAY_FOREACH (const Host, host, hosts)
        if (host_label(host, key))
            g_hash_table_add(values, (char *)host_label(host, key));
    return values;
}
