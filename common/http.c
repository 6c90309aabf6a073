#include "common/http.h"

#include "common/param_words.h"
#include "common/text.h"

#define HEADERS_EXAMPLE "expected a map of headers, such as {Accept: text/html}, or 'Name: value'"

bool http_is_token(const char *text)
{
    size_t length = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "!#$%&'*+-.^_`|~");
    return length > 0 && text[length] == '\0';
}

bool http_is_one_line(const char *text)
{
    for (; *text; text++)
        if (g_ascii_iscntrl(*text) && *text != '\t')
            return false;
    return true;
}

static void header_clear(void *header)
{
    g_free(((Header *)header)->name);
    g_free(((Header *)header)->value);
}

GArray *headers_new(void)
{
    GArray *headers = g_array_new(false, false, sizeof(Header));
    g_array_set_clear_func(headers, header_clear);
    return headers;
}

static bool headers_add(GArray *headers, const char *name, const Node *name_node, const char *value,
                        const Node *value_node, GError **error)
{
    if (!http_is_token(name))
        return node_fail(error, name_node,
                         "a header's name may hold no space, colon or line break");
    if (value_node->kind != NODE_SCALAR || !http_is_one_line(value))
        return node_fail(error, value_node, "a header's value must be text with no line break");
    Header header = {g_strdup(name), g_strstrip(g_strdup(value))};
    g_array_append_val(headers, header);
    return true;
}

static bool headers_read(GArray *headers, const Node *node, GError **error)
{
    if (node->kind == NODE_SCALAR) {
        g_auto(GStrv) parts = g_strsplit(node->text, ":", 2);
        if (g_strv_length(parts) < 2)
            return node_fail(error, node, HEADERS_EXAMPLE);
        return headers_add(headers, parts[0], node, parts[1], node, error);
    }
    PTR_ARRAY_FOREACH (const Node, child, node->children)
        if (!(node->kind == NODE_LIST
                  ? headers_read(headers, child, error)
                  : headers_add(headers, child->key->text, child->key, child->text, child, error)))
            return false;
    return node->kind == NODE_MAP || headers->len > 0 || node_fail(error, node, HEADERS_EXAMPLE);
}

static bool headers_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                          GError **error)
{
    *(GArray **)value = headers_new();
    return headers_read(*(GArray **)value, node, error);
}

static char *headers_format(G_GNUC_UNUSED const Param *param, const void *value)
{
    GString *names = g_string_new(NULL);
    ARRAY_FOREACH (const Header, header, *(GArray *const *)value)
        text_join(names, ", ", header->name);
    return g_string_free(names, false);
}

static void headers_clear(G_GNUC_UNUSED const Param *param, void *value)
{
    g_clear_pointer((GArray **)value, g_array_unref);
}

const ParamType param_headers = {"NAME:VALUE", sizeof(GArray *), headers_parse, headers_format,
                                 headers_clear};

static bool body_parse(const Param *param, const Node *node, void *value, GError **error)
{
    return param_any_text.parse(param, node, value, error);
}

const ParamType param_body = {"TEXT", sizeof(char *), body_parse, NULL, param_text_clear};
