#include "common/node.h"

#include "common/format.h"
#include "common/text.h"

#define MESSAGE_CHARACTERS 600

static void node_destroy(void *node)
{
    node_free(node);
}

static Node *node_new(NodeKind kind, const char *text)
{
    Node *node = g_new0(Node, 1);
    node->kind = kind;
    if (kind == NODE_SCALAR)
        node->text = g_strdup(text ? text : "");
    else
        node->children = g_ptr_array_new_with_free_func(node_destroy);
    return node;
}

Node *node_new_scalar(const char *text)
{
    return node_new(NODE_SCALAR, text);
}

Node *node_new_list(void)
{
    return node_new(NODE_LIST, NULL);
}

Node *node_new_map(void)
{
    return node_new(NODE_MAP, NULL);
}

Node *node_copy(const Node *node)
{
    if (!node)
        return NULL;
    Node *copy = node_new(node->kind, node->text);
    copy->key = node_copy(node->key);
    copy->source = source_ref(node->source);
    copy->line = node->line;
    copy->column = node->column;
    PTR_ARRAY_FOREACH (Node, child, node->children)
        g_ptr_array_add(copy->children, node_copy(child));
    return copy;
}

void node_free(Node *node)
{
    if (!node)
        return;
    g_free(node->text);
    g_clear_pointer(&node->children, g_ptr_array_unref);
    node_free(node->key);
    source_unref(node->source);
    g_free(node);
}

void node_add(Node *map, Node *key, Node *child)
{
    node_free(child->key);
    child->key = key;
    g_ptr_array_add(map->children, child);
}

void node_append(Node *list, Node *child)
{
    node_add(list, NULL, child);
}

void node_set(Node *map, const char *key, Node *child)
{
    Node *old = node_get(map, key);
    node_add(map, node_new_scalar(key), child);
    /* The last element, which is the new one, moves into the gap. */
    if (old)
        g_ptr_array_remove_fast(map->children, old);
}

bool node_is_empty(const Node *node)
{
    return !node || (node->kind == NODE_SCALAR && !*node->text);
}

const char *node_scalar(const Node *node, GError **error)
{
    if (node->kind == NODE_SCALAR)
        return node->text;
    node_set_error(error, node, "expected one value, not a %s; " NODE_QUOTE_HINT,
                   node->kind == NODE_LIST ? "list" : "map");
    return NULL;
}

Node *node_get(const Node *map, const char *key)
{
    if (!map || map->kind != NODE_MAP)
        return NULL;
    PTR_ARRAY_FOREACH (Node, child, map->children)
        if (g_str_equal(child->key->text, key))
            return child;
    return NULL;
}

json_t *node_to_json(const Node *node)
{
    if (node->kind == NODE_SCALAR) {
        g_autofree char *text = g_utf8_make_valid(node->text, -1);
        return json_string(text);
    }
    json_t *json = node->kind == NODE_LIST ? json_array() : json_object();
    PTR_ARRAY_FOREACH (Node, child, node->children) {
        g_autofree char *key = child->key ? g_utf8_make_valid(child->key->text, -1) : NULL;
        if (node->kind == NODE_LIST)
            json_array_append_new(json, node_to_json(child));
        else
            json_object_set_new(json, key, node_to_json(child));
    }
    return json;
}

static Node *scalar_from_json(const json_t *json)
{
    if (!json || json_is_null(json) || json_is_string(json))
        return node_new_scalar(json_string_value(json));
    char text[G_ASCII_DTOSTR_BUF_SIZE] = "";
    json_dumpb(json, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return node_new_scalar(text);
}

Node *node_from_json(const json_t *json)
{
    if (json_is_array(json)) {
        Node *list = node_new_list();
        for (size_t i = 0; i < json_array_size(json); i++)
            node_append(list, node_from_json(json_array_get(json, i)));
        return list;
    }
    if (!json_is_object(json))
        return scalar_from_json(json);
    Node *map = node_new_map();
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)json, key, value)
        node_add(map, node_new_scalar(key), node_from_json(value));
    return map;
}

char *node_position(const Node *node)
{
    if (!node || !node->source)
        return NULL;
    return g_strdup_printf("%s:%u:%u", node->source->name, node->line, node->column);
}

static char *message_at(const Node *node, const char *raw)
{
    if (!node || !node->source) {
        g_autofree char *whole =
            node && node->key ? g_strdup_printf("%s: %s", node->key->text, raw) : g_strdup(raw);
        return text_abridge(whole, MESSAGE_CHARACTERS);
    }
    g_autofree char *text = text_abridge(raw, MESSAGE_CHARACTERS);
    g_autofree char *position = node_position(node);
    g_autofree char *quote = source_quote(node->source, node->line, node->column);
    return g_strdup_printf("%s: %s\n%s", position, text, quote);
}

void node_set_error(GError **error, const Node *node, const char *format, ...)
{
    if (!error)
        return;
    g_autofree char *text = TEXT_OF(format);
    g_autofree char *message = message_at(node, text);
    g_set_error_literal(error, SQUALL_ERROR, ERROR_INVALID, message);
}

void node_locate_error(GError **error, const Node *node)
{
    if (!error || !*error)
        return;
    g_autoptr(GError) cause = g_steal_pointer(error);
    g_autofree char *message = message_at(node, cause->message);
    g_set_error_literal(error, SQUALL_ERROR,
                        cause->domain == SQUALL_ERROR ? cause->code : ERROR_INVALID, message);
}
