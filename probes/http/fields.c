#include "probes/http/fields.h"

#include <math.h>
#include <string.h>

#include "common/http.h"
#include "common/param_words.h"
#include "common/text.h"

static bool path_validate(const Node *node, GError **error)
{
    if (node->kind == NODE_SCALAR && http_is_one_line(node->text) &&
        g_regex_match_simple("^(\\.|(?!\\$\\.)\\.?[^.[]+(\\.[^.[]+)*)\\z", node->text, 0, 0))
        return true;
    return node_fail(error, node,
                     "expected a path such as queue.depth or items.0.count, or . for the whole "
                     "body");
}

static bool path_parse(const Param *param, const Node *node, void *value, GError **error)
{
    return path_validate(node, error) && param_text.parse(param, node, value, error);
}

const ParamType param_field_path = {"PATH", sizeof(char *), path_parse, param_text_format,
                                    param_text_clear};

static bool checks_parse(const Param *param, const Node *node, void *value, GError **error)
{
    if (node->kind != NODE_MAP || node->children->len == 0)
        return node_fail(error, node, "expected a map of paths and values, such as {status: ok}");
    PTR_ARRAY_FOREACH (const Node, check, node->children) {
        if (!path_validate(check->key, error))
            return false;
        if (check->kind != NODE_SCALAR)
            return node_fail(error, check,
                             "expected one value; name a field inside another as outer.inner");
    }
    return param_node.parse(param, node, value, error);
}

static void checks_clear(const Param *param, void *value)
{
    param_node.clear(param, value);
}

const ParamType param_field_checks = {"MAP", sizeof(Node *), checks_parse, NULL, checks_clear};

json_t *fields_parse(const GString *body)
{
    size_t skip = (size_t)(text_skip_mark(body->str) - body->str);
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_error_t error;
    json_t *root = json_loadb(body->str + skip, body->len - skip, flags, &error);
    /* Integers stay exact, unless one of them is too big for that. */
    if (root || json_error_code(&error) != json_error_numeric_overflow)
        return root;
    return json_loadb(body->str + skip, body->len - skip, flags | JSON_DECODE_INT_AS_REAL, NULL);
}

json_t *field_find(json_t *root, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path + (*path == '.'), ".", -1);
    for (char **name = names; *name && root; name++) {
        guint64 index = 0;
        if (json_is_array(root) && g_ascii_string_to_unsigned(*name, 10, 0, G_MAXINT, &index, NULL))
            root = json_array_get(root, index);
        else
            root = json_object_get(root, *name);
    }
    return root;
}

static double number_parse(const char *text)
{
    char *end = NULL;
    double number = g_ascii_strtod(text, &end);
    return end != text && *end == '\0' && isfinite(number) ? number : NAN;
}

double field_number(const json_t *field)
{
    if (json_is_string(field))
        return number_parse(json_string_value(field));
    return json_is_number(field) ? json_number_value(field) : NAN;
}

bool field_equals(const json_t *field, const char *text)
{
    gint64 integer = 0;
    if (json_is_string(field))
        return json_string_length(field) == strlen(text) &&
               g_str_equal(json_string_value(field), text);
    if (json_is_integer(field) &&
        g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &integer, NULL))
        return json_integer_value(field) == integer;
    if (json_is_number(field))
        return json_number_value(field) == number_parse(text);
    if (json_is_boolean(field))
        return g_ascii_strcasecmp(text, json_is_true(field) ? "true" : "false") == 0;
    return json_is_null(field) && g_ascii_strcasecmp(text, "null") == 0;
}
