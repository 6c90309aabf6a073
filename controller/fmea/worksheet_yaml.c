#include "common/document.h"
#include "common/suggest.h"
#include "controller/fmea/csv_text.h"
#include "controller/fmea/worksheet_fields.h"

ModeField mode_field_of_key(const char *key)
{
    for (ModeField field = 0; field < MODE_FIELDS; field++)
        if (g_str_equal(key, failure_mode_params[field].name))
            return field;
    return mode_field_of_heading(key);
}

static bool fail_unknown_key(const Node *key, GError **error)
{
    const char *names[MODE_FIELDS + 1];
    for (ModeField field = 0; field <= MODE_FIELDS; field++)
        names[field] = failure_mode_params[field].name;
    g_autofree char *hint = suggest_name(key->text, names);
    return node_fail(error, key, "unknown key '%s'%s", key->text, hint);
}

const char *worksheet_scalar_text(char *scalar)
{
    const char *text = csv_trim(scalar);
    return !*text || g_str_equal(text, "null") || g_str_equal(text, "~") ? NULL : text;
}

static bool mode_read(Worksheet *worksheet, const Node *item, GError **error)
{
    if (item->kind != NODE_MAP)
        return node_fail(error, item, "expected a failure mode: a map with keys such as component");
    const Node *nodes[MODE_FIELDS] = {0};
    const char *texts[MODE_FIELDS] = {0};
    PTR_ARRAY_FOREACH (Node, value, item->children) {
        ModeField field = mode_field_of_key(value->key->text);
        if (field == MODE_FIELDS)
            return fail_unknown_key(value->key, error);
        if (nodes[field])
            return node_fail(error, value->key, "'%s' and '%s' both give the %s; keep one",
                             nodes[field]->key->text, value->key->text,
                             failure_mode_params[field].name);
        if (!node_scalar(value, error))
            return false;
        nodes[field] = value;
        texts[field] = worksheet_scalar_text(value->text);
    }
    ModeField culprit;
    return worksheet_add_row(worksheet, item->line, texts, &culprit, error) ||
           node_locate(error, nodes[culprit] ? nodes[culprit] : item);
}

static bool modes_read(Worksheet *worksheet, const Node *modes, GError **error)
{
    if (modes->kind != NODE_LIST)
        return node_fail(error, modes, "expected a list of failure modes, each starting with '- '");
    PTR_ARRAY_FOREACH (Node, item, modes->children)
        if (!mode_read(worksheet, item, error))
            return false;
    return true;
}

/* In place of param_node, which would copy the whole list. */
static bool modes_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *worksheet,
                        GError **error)
{
    return modes_read(worksheet, node, error);
}

static bool title_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *worksheet,
                        GError **error)
{
    if (!node_scalar(node, error))
        return false;
    ((Worksheet *)worksheet)->title = g_strdup(worksheet_scalar_text(node->text));
    return true;
}

static const ParamType title_type = {"TEXT", .parse = title_parse};
static const ParamType modes_type = {"LIST", .parse = modes_parse};

const Param worksheet_params[] = {
    {"title", &title_type, .help = "what the worksheet is about"},
    {"modes", &modes_type, .help = "the list of failure modes", .flags = PARAM_REQUIRED},
    {0},
};

bool worksheet_read_yaml(Worksheet *worksheet, const Source *source, GError **error)
{
    if (worksheet_skim_yaml(worksheet, source))
        return true;
    g_clear_pointer(&worksheet->title, g_free);
    g_array_set_size(worksheet->modes, 0);
    g_autoptr(Node) root = document_parse_large(source->name, source->text, source->length, error);
    if (!root)
        return false;
    return root->kind == NODE_LIST ? modes_read(worksheet, root, error)
                                   : params_load(root, worksheet_params, worksheet, error);
}
