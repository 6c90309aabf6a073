#include "common/params.h"

#include "common/amount.h"
#include "common/path.h"
#include "common/protocol.h"
#include "common/suggest.h"
#include "common/text.h"

/* A row, and where its value is from the start of the outermost object. */
typedef struct {
    const Param *param;
    size_t offset;
} Field;

static void fields_collect(GArray *fields, const Param *table, size_t base)
{
    for (const Param *param = table; param && param->type; param++) {
        Field field = {param, base + param->offset};
        if (param->type == &param_include)
            fields_collect(fields, param->table, field.offset);
        else
            g_array_append_val(fields, field);
    }
}

static GArray *fields_of(const Param *table)
{
    GArray *fields = g_array_new(FALSE, FALSE, sizeof(Field));
    fields_collect(fields, table, 0);
    return fields;
}

GPtrArray *params_list(const Param *table)
{
    g_autoptr(GArray) fields = fields_of(table);
    GPtrArray *rows = g_ptr_array_new();
    ARRAY_FOREACH (Field, field, fields)
        g_ptr_array_add(rows, (void *)field->param);
    return rows;
}

static const ParamType *type_of(const Param *param)
{
    return param->flags & PARAM_RAMP ? &param_ramp : param->type;
}

static void *item_at(const Param *param, const GArray *items, size_t index)
{
    return items->data + index * type_of(param)->size;
}

static bool load_item(const Param *param, const Node *node, GArray *items, GError **error)
{
    g_array_set_size(items, items->len + 1);
    return type_of(param)->parse(param, node, item_at(param, items, items->len - 1), error);
}

static bool load_value(const Param *param, const Node *node, void *value, GError **error)
{
    if (!(param->flags & PARAM_LIST))
        return type_of(param)->parse(param, node, value, error);
    if (node_is_empty(node) || (node->kind == NODE_LIST && node->children->len == 0))
        return node_fail(error, node, "'%s' is an empty list; give at least one item%s",
                         param->name, param->flags & PARAM_REQUIRED ? "" : ", or leave it out");
    GArray *items = *(GArray **)value = g_array_new(FALSE, TRUE, type_of(param)->size);
    if (node->kind != NODE_LIST)
        return load_item(param, node, items, error);
    PTR_ARRAY_FOREACH (Node, item, node->children)
        if (!load_item(param, item, items, error)) {
            if (!item->source)
                g_prefix_error(error, "%s: ", param->name);
            return false;
        }
    return true;
}

static bool load_field(const Node *map, const Param *param, void *value, GError **error)
{
    const Node *node = node_get(map, param->name);
    if (node)
        return load_value(param, node, value, error);
    if (param->flags & PARAM_REQUIRED)
        return node_fail(error, map, "missing key '%s'%s%s", param->name, param->help ? ": " : "",
                         param->help ? param->help : "");
    g_autoptr(Node) fallback = param->fallback ? node_new_scalar(param->fallback) : NULL;
    return !fallback || load_value(param, fallback, value, error);
}

static GStrv key_names(const Binding *bindings, size_t count)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (size_t i = 0; i < count; i++) {
        g_autoptr(GArray) fields = fields_of(bindings[i].table);
        ARRAY_FOREACH (Field, field, fields)
            g_strv_builder_add(names, field->param->name);
    }
    return g_strv_builder_end(names);
}

static bool check_keys(const Node *map, const char *const *names, GError **error)
{
    if (map->kind != NODE_MAP) {
        bool cramped = map->kind == NODE_SCALAR && strchr(map->text, ':');
        g_autofree char *hint = suggest_name("", names);
        return node_fail(error, map, "%s where a map of keys belongs%s",
                         node_is_empty(map)       ? "nothing"
                         : map->kind == NODE_LIST ? "a list"
                                                  : "a plain value",
                         cramped ? "; a key's colon needs a space after it" : hint);
    }
    PTR_ARRAY_FOREACH (Node, child, map->children) {
        const char *key = child->key->text;
        if (g_strv_contains(names, key))
            continue;
        g_autofree char *hint = suggest_name(key, names);
        return node_fail(error, child->key, "unknown key '%s'%s", key,
                         strchr(key, ':') ? "; a key's colon needs a space after it" : hint);
    }
    return true;
}

bool params_load_all(const Node *map, const Binding *bindings, size_t count, GError **error)
{
    g_auto(GStrv) names = key_names(bindings, count);
    if (map && !check_keys(map, (const char *const *)names, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        g_autoptr(GArray) fields = fields_of(bindings[i].table);
        ARRAY_FOREACH (Field, field, fields)
            if (!load_field(map, field->param, (char *)bindings[i].object + field->offset, error))
                return false;
    }
    return true;
}

bool params_load(const Node *map, const Param *table, void *object, GError **error)
{
    return params_load_all(map, &(Binding){table, object}, 1, error);
}

static void clear_value(const Param *param, void *value)
{
    const ParamType *type = type_of(param);
    if (param->flags & PARAM_LIST) {
        g_autoptr(GArray) items = g_steal_pointer((GArray **)value);
        for (size_t i = 0; items && type->clear && i < items->len; i++)
            type->clear(param, item_at(param, items, i));
    } else if (type->clear) {
        type->clear(param, value);
        memset(value, 0, type->size);
    }
}

void params_clear(const Param *table, void *object)
{
    if (!object)
        return;
    g_autoptr(GArray) fields = fields_of(table);
    ARRAY_FOREACH (Field, field, fields)
        clear_value(field->param, (char *)object + field->offset);
}

json_t *param_to_json(const Param *param, const Node *node)
{
    if (param->type == &param_path && node->kind == NODE_SCALAR)
        return json_text(path_absolute(node->text));
    if (param->type != &param_struct)
        return node_to_json(node);
    json_t *map = json_object();
    g_autoptr(GPtrArray) rows = params_list(param->table);
    PTR_ARRAY_FOREACH (const Param, row, rows)
        if (node_get(node, row->name))
            json_object_set_new(map, row->name, param_to_json(row, node_get(node, row->name)));
    return map;
}

static bool is_zero(const char *bytes, size_t size)
{
    return size > 0 && bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* NULL if there is no value to show. */
static char *format_value(const Param *param, const void *value)
{
    const ParamType *type = type_of(param);
    if (!type->format)
        return NULL;
    if (!(param->flags & PARAM_LIST)) {
        bool always_set = param->fallback || param->flags & PARAM_REQUIRED;
        return always_set || !is_zero(value, type->size) ? type->format(param, value) : NULL;
    }
    const GArray *items = *(GArray *const *)value;
    if (!items)
        return NULL;
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < items->len; i++) {
        g_autofree char *text = type->format(param, item_at(param, items, i));
        text_join(list, ", ", text ? text : "");
    }
    return g_string_free(list, FALSE);
}

json_t *params_describe(const Param *table, const void *object)
{
    g_autoptr(GArray) fields = fields_of(table);
    json_t *description = json_object();
    ARRAY_FOREACH (Field, field, fields) {
        g_autofree char *text = format_value(field->param, (const char *)object + field->offset);
        if (text &&
            !(field->param->flags & PARAM_QUIET && g_str_equal(text, field->param->fallback)))
            json_object_set_new(description, field->param->name, json_text(text));
    }
    return description;
}

json_t *params_describe_ramps(const Param *table, const void *object, double progress)
{
    g_autoptr(GArray) fields = fields_of(table);
    json_t *description = json_object();
    ARRAY_FOREACH (Field, field, fields) {
        const ParamType *type = type_of(field->param);
        if (type != &param_ramp && type != &param_amount_ramp)
            continue;
        Amount value = {0}; /* which begins with a Ramp */
        memcpy(&value, (const char *)object + field->offset, type->size);
        if (value.value.from == value.value.to)
            continue;
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        double level = g_ascii_strtod(
            g_ascii_formatd(digits, sizeof digits, "%.3g", ramp_at(value.value, progress)), NULL);
        value.value = (Ramp){level, level};
        g_autofree char *text = type->format(field->param, &value);
        json_object_set_new(description, field->param->name, json_text(text));
    }
    return description;
}

char *params_summarize(const Param *table, const void *object)
{
    g_autoptr(json_t) description = params_describe(table, object);
    g_autoptr(GString) line = g_string_new(NULL);
    const char *key;
    json_t *value;
    json_object_foreach (description, key, value) {
        text_join(line, ", ", key);
        text_join(line, " ", json_string_value(value));
    }
    return text_printable(line->str, -1);
}

static bool struct_parse(const Param *param, const Node *node, void *value, GError **error)
{
    return params_load(node, param->table, value, error);
}

static char *struct_format(const Param *param, const void *value)
{
    /* A struct that was left out is all zeros, even in its required keys. */
    g_autoptr(GArray) fields = fields_of(param->table);
    ARRAY_FOREACH (Field, field, fields) {
        size_t size =
            field->param->flags & PARAM_LIST ? sizeof(GArray *) : type_of(field->param)->size;
        if (!is_zero((const char *)value + field->offset, size))
            return params_summarize(param->table, value);
    }
    return NULL;
}

static void struct_clear(const Param *param, void *value)
{
    params_clear(param->table, value);
}

const ParamType param_struct = {"MAP", 0, struct_parse, struct_format, struct_clear};
const ParamType param_include = {.placeholder = ""};
