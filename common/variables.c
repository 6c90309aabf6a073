/* document_expand. */
#include "common/document.h"
#include "common/suggest.h"

typedef struct {
    const Node *vars;
    GHashTable *by_name; /* of Node */
    size_t added_bytes;
} Expansion;

static bool fail_unknown(const Expansion *expansion, const Node *node, const char *name,
                         GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    const GPtrArray *variables = expansion->vars ? expansion->vars->children : NULL;
    PTR_ARRAY_FOREACH (Node, variable, variables)
        g_ptr_array_add(names, variable->key->text);
    g_ptr_array_add(names, NULL);
    g_autofree char *hint = suggest_name(name, (const char *const *)names->pdata);
    return node_fail(error, node, "unknown variable '%s'%s", name,
                     *hint ? hint : "; define it under vars, or write $${ for a plain ${");
}

static bool append_variable(Expansion *expansion, const Node *node, const char *name,
                            GString *result, GError **error)
{
    const Node *variable = g_hash_table_lookup(expansion->by_name, name);
    if (!variable)
        return fail_unknown(expansion, node, name, error);
    const char *value = node_scalar(variable, error);
    if (!value)
        return false;
    expansion->added_bytes += strlen(value);
    if (expansion->added_bytes > (size_t)DOCUMENT_MAX_ADDED_BYTES)
        return node_fail(error, node, "variables expand to more than %d MiB",
                         DOCUMENT_MAX_ADDED_BYTES >> 20);
    g_string_append(result, value);
    return true;
}

static bool expand_scalar(Expansion *expansion, Node *node, GError **error)
{
    g_autoptr(GString) result = g_string_new(NULL);
    for (const char *at = node->text; *at; at++) {
        if (strncmp(at, "$${", 3) == 0) {
            g_string_append(result, "${");
            at += 2;
        } else if (strncmp(at, "${", 2) == 0) {
            const char *end = strchr(at, '}');
            if (!end)
                return node_fail(error, node, "${ has no closing }; write $${ for a plain ${");
            g_autofree char *name = g_strndup(at + 2, end - at - 2);
            if (!append_variable(expansion, node, g_strstrip(name), result, error))
                return false;
            at = end;
        } else {
            g_string_append_c(result, *at);
        }
    }
    g_free(node->text);
    node->text = g_strdup(result->str);
    return true;
}

static bool expand_node(Expansion *expansion, Node *node, GError **error)
{
    if (node == expansion->vars)
        return true;
    if (node->kind == NODE_SCALAR)
        return !strchr(node->text, '$') || expand_scalar(expansion, node, error);
    PTR_ARRAY_FOREACH (Node, child, node->children)
        if (!expand_node(expansion, child, error))
            return false;
    return true;
}

bool document_expand(Node *node, const Node *vars, GError **error)
{
    if (!node_is_empty(vars) && vars->kind != NODE_MAP)
        return node_fail(error, vars, "expected a map of names and values");
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    PTR_ARRAY_FOREACH (Node, variable, vars ? vars->children : NULL)
        g_hash_table_insert(by_name, variable->key->text, variable);
    Expansion expansion = {.vars = vars, .by_name = by_name};
    return expand_node(&expansion, node, error);
}
