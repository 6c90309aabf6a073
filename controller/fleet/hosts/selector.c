/* Reading a selector, and saying it back. choice.c applies it. */
#include "controller/fleet/hosts/selector.h"

#include "common/label.h"
#include "common/text.h"

#define DESCRIPTION_CHARACTERS 200

static bool quota_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                        GError **error)
{
    Quota *quota = value;
    const char *text = node_scalar(node, error);
    if (!text)
        return false;
    const Param row = {.flags = PARAM_POSITIVE};
    return strchr(text, '%') ? param_share.parse(&row, node, &quota->share, error)
                             : param_integer.parse(&row, node, &quota->count, error);
}

static char *quota_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    const Quota *quota = value;
    if (quota->share == 0)
        return g_strdup_printf("%" G_GINT64_FORMAT, quota->count);
    UnitText share = units_format_exact(UNIT_SHARE, quota->share);
    return quota->count > 1
               ? g_strdup_printf("%s (at least %" G_GINT64_FORMAT ")", share.text, quota->count)
               : g_strdup(share.text);
}

const ParamType param_quota = {"NUMBER|PERCENT", sizeof(Quota), quota_parse, quota_format, NULL};

const Param selector_params[] = {
    {"names", &param_text, offsetof(Selector, names), "only these hosts", .flags = PARAM_LIST},
    {"labels", &param_node, offsetof(Selector, labels),
     .help = "only hosts with each of these labels, as in {role: web, zone: [a, b]}"},
    {"count", &param_integer, offsetof(Selector, quota.count), "this many of them",
     .flags = PARAM_POSITIVE},
    {"share", &param_share, offsetof(Selector, quota.share), "this share of them, rounded down",
     .flags = PARAM_POSITIVE},
    {"per", &param_label, offsetof(Selector, per),
     .help = "spreads the count or share over the values of this label"},
    {"group", &param_label, offsetof(Selector, group),
     .help = "all of them that have one value of this label"},
    {"waves", &param_quota, offsetof(Selector, waves),
     "strikes this many in turn, while the checks hold", .flags = PARAM_LIST},
    {0},
};

static bool label_check(const Node *label, GError **error)
{
    bool sound = label->kind == NODE_LIST ? label->children->len > 0
                                          : label->kind == NODE_SCALAR && *label->text;
    PTR_ARRAY_FOREACH (const Node, value, label->children)
        sound = sound && value->kind == NODE_SCALAR && *value->text;
    return sound || node_fail(error, label, "the label '%s' needs a value, or a list of them",
                              label->key->text);
}

static bool labels_check(const Node *labels, GError **error)
{
    if (labels->kind != NODE_MAP || labels->children->len == 0)
        return node_fail(error, labels,
                         "'labels' maps at least one name to a value, as in "
                         "{role: web}");
    PTR_ARRAY_FOREACH (const Node, label, labels->children)
        if (!label_check(label, error))
            return false;
    return true;
}

static bool selector_load_map(Selector *selector, const Node *map, GError **error)
{
    if (!params_load(map, selector_params, selector, error))
        return false;
    if (selector->quota.count > 0 && selector->quota.share > 0)
        return node_fail(error, node_get(map, "share"), "give 'count' or 'share', not both");
    if (selector->group && (selector->per || quota_is_set(&selector->quota)))
        return node_fail(error, node_get(map, "group"),
                         "'group' takes a whole group, so it cannot go with 'count', 'share' or "
                         "'per'");
    return !selector->labels || labels_check(selector->labels, error);
}

static bool selector_fill(Selector *selector, const Node *node, bool of_peer, GError **error)
{
    selector->node = node_copy(node);
    if (node_is_empty(node) || (node->children && node->children->len == 0))
        return node_fail(error, node, "'hosts' is empty; for every host, write 'hosts: all'");
    if (node->kind == NODE_MAP)
        return selector_load_map(selector, node, error);
    selector->others = g_strcmp0(node->text, "others") == 0;
    if (selector->others)
        return of_peer || node_fail(error, node, "only a fault's 'peer' can be the 'others'");
    if (g_strcmp0(node->text, "all") == 0)
        return true;
    g_autoptr(Node) map = node_new_map();
    node_set(map, "names", node_copy(node));
    return selector_load_map(selector, map, error);
}

static bool selector_parse(const Param *param, const Node *node, void *value, GError **error)
{
    Selector *selector = *(Selector **)value = g_new0(Selector, 1);
    return selector_fill(selector, node, param->type == &param_peer_selector, error);
}

static char *selector_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    return selector_describe(*(Selector *const *)value);
}

static void selector_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    g_clear_pointer((Selector **)value, selector_free);
}

const ParamType param_selector = {"HOSTS", sizeof(Selector *), selector_parse, selector_format,
                                  selector_clear};
const ParamType param_peer_selector = {"HOSTS", sizeof(Selector *), selector_parse, selector_format,
                                       selector_clear};

Selector *selector_load(const Node *node, GError **error)
{
    g_autoptr(Selector) selector = g_new0(Selector, 1);
    return selector_fill(selector, node, false, error) ? g_steal_pointer(&selector) : NULL;
}

void selector_free(Selector *selector)
{
    if (!selector)
        return;
    params_clear(selector_params, selector);
    node_free(selector->node);
    g_free(selector);
}

bool selector_check_single(const Selector *selector, GError **error)
{
    if (selector->waves)
        return node_fail(error, node_get(selector->node, "waves"),
                         "only the hosts that a fault strikes have waves");
    if (selector->per && !quota_is_set(&selector->quota))
        return node_fail(error, node_get(selector->node, "per"),
                         "'per' needs 'count', 'share' or 'waves', which it spreads");
    return true;
}

static void labels_describe(const Node *labels, GString *text)
{
    const char *word = " with ";
    PTR_ARRAY_FOREACH (const Node, label, labels->children) {
        g_autoptr(GString) values = g_string_new(label->text);
        PTR_ARRAY_FOREACH (const Node, value, label->children)
            text_join(values, "|", value->text);
        g_string_append_printf(text, "%s%s=%s", word, label->key->text, values->str);
        word = " and ";
    }
}

char *selector_describe(const Selector *selector)
{
    g_autoptr(GString) text = g_string_new(NULL);
    ARRAY_FOREACH (char *, name, selector->names)
        text_join(text, ", ", *name);
    if (!selector->names)
        g_string_append(text, selector->others ? "the others" : selector->labels ? "those" : "all");
    if (selector->labels)
        labels_describe(selector->labels, text);
    if (selector->group || quota_is_set(&selector->quota)) {
        g_autofree char *part = selector->group ? g_strconcat("one ", selector->group, NULL)
                                                : quota_format(NULL, &selector->quota);
        g_string_prepend(g_string_prepend(text, " of "), part);
    }
    if (selector->per)
        g_string_append_printf(text, ", per %s", selector->per);
    return text_abridge(text->str, DESCRIPTION_CHARACTERS);
}
