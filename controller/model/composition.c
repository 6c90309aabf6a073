/* An experiment's document, made whole: its variables, the files that it uses, and its repeats. */
#include "common/document.h"
#include "common/protocol.h"
#include "common/suggest.h"
#include "controller/model/model.h"

#define USE_MAX_DEPTH 8
#define USE_MAX_BYTES (8 * 1024 * 1024)

typedef struct {
    const LoadOptions *options;
    json_t *files;
    Node *root;
    const Node *hosts; /* of the nearest step or used file around the step in hand; or NULL */
    size_t used_bytes;
    unsigned steps, depth;
} Composition;

Node *composition_read(const char *path, const LoadOptions *options, GError **error)
{
    if (!options->files)
        return document_load(path, error);
    g_autofree char *key = g_utf8_make_valid(path, -1);
    const json_t *text = json_object_get(options->files, key);
    if (text)
        return document_parse(path, json_string_value(text), json_string_length(text), error);
    node_set_error(error, NULL, "%s was not loaded with the experiment", path);
    return NULL;
}

static void files_note(json_t *files, const char *path, const Node *document)
{
    const Source *source = path ? document->source : NULL;
    g_autoptr(json_t) tree = source ? NULL : node_to_json(document);
    g_autofree char *text = json_dumps(tree, JSON_INDENT(2) | JSON_ENCODE_ANY);
    g_autofree char *key = g_utf8_make_valid(path ? path : "", -1);
    json_object_set_new(files, key, json_text(source ? source->text : text));
}

static bool vars_check(const Node *vars, GError **error)
{
    if (!vars || node_is_empty(vars))
        return true;
    if (vars->kind != NODE_MAP)
        return node_fail(error, vars, "'vars' maps names to values");
    PTR_ARRAY_FOREACH (const Node, value, vars->children)
        if (value->kind != NODE_SCALAR)
            return node_fail(error, value, "a variable holds one value; " NODE_QUOTE_HINT);
    return true;
}

static bool vars_set(Node *vars, const char *name, const char *value, GError **error)
{
    if (node_get(vars, name)) {
        node_set(vars, name, node_new_scalar(value));
        return true;
    }
    if (!vars || !vars->children || vars->children->len == 0)
        return raise_error(error, ERROR_INVALID,
                           "unknown variable '%s'; the experiment has no 'vars'", name);
    g_autofree const char **names = g_new0(const char *, vars->children->len + 1);
    for (unsigned i = 0; i < vars->children->len; i++)
        names[i] = ((const Node *)vars->children->pdata[i])->key->text;
    g_autofree char *hint = suggest_name(name, names);
    return raise_error(error, ERROR_INVALID, "unknown variable '%s'%s", name, hint);
}

static bool vars_override(Node *vars, const char *override, GError **error)
{
    const char *equals = strchr(override, '=');
    if (!equals)
        return raise_error(error, ERROR_INVALID, "--set %s: expected NAME=VALUE", override);
    g_autofree char *name = g_strndup(override, equals - override);
    if (vars_set(vars, name, equals + 1, error))
        return true;
    g_prefix_error(error, "--set: ");
    return false;
}

/* `given` is the `vars` of a step that uses the document. Either may be NULL. */
static bool vars_expand(Node *document, const char *const *overrides, const Node *given,
                        GError **error)
{
    if (document->kind != NODE_MAP)
        return node_fail(error, document, "an experiment is a map with 'name' and 'steps'");
    Node *vars = node_get(document, "vars");
    if (!vars_check(vars, error) || !vars_check(given, error))
        return false;
    for (const char *const *override = overrides; override && *override; override++)
        if (!vars_override(vars, *override, error))
            return false;
    PTR_ARRAY_FOREACH (const Node, value, given ? given->children : NULL)
        if (!vars_set(vars, value->key->text, value->text, error))
            return node_locate(error, value->key);
    return document_expand(document, node_is_empty(vars) ? NULL : vars, error);
}

static bool steps_compose(Composition *composition, Node *steps, const char *path, GError **error);

static bool step_use(Composition *composition, Node *step, const char *path, GError **error)
{
    const Node *use = node_get(step, "use");
    if (!node_scalar(use, error))
        return false;
    if (composition->depth == USE_MAX_DEPTH)
        return node_fail(error, use,
                         "files use one another more than %d deep; does one use itself?",
                         USE_MAX_DEPTH);
    g_autofree char *folder = g_path_get_dirname(path ? path : ".");
    g_autofree char *used_path = g_path_is_absolute(use->text) || g_str_equal(folder, ".")
                                     ? g_strdup(use->text)
                                     : g_build_filename(folder, use->text, NULL);
    g_autoptr(Node) used = composition_read(used_path, composition->options, error);
    if (!used)
        return g_str_has_prefix((*error)->message, used_path) ? false : node_locate(error, use);
    composition->used_bytes += used->source ? used->source->length : 0;
    if (composition->used_bytes > (size_t)USE_MAX_BYTES)
        return node_fail(error, use, "the files that are used come to more than 8 MiB");
    files_note(composition->files, used_path, used);
    if (!vars_expand(used, NULL, node_get(step, "vars"), error))
        return false;
    const Node *around = composition->hosts;
    composition->hosts = adoption_hosts(step, used, around);
    composition->depth++;
    bool whole = steps_compose(composition, node_get(used, "steps"), used_path, error);
    composition->depth--;
    composition->hosts = around;
    return whole && adoption_take(composition->root, step, used, around, error);
}

static unsigned step_count(const Node *step)
{
    const Node *inner = node_get(step, node_get(step, "steps") ? "steps" : "parallel");
    if (!inner || inner->kind != NODE_LIST)
        return 1 + (inner ? step_count(inner) : 0);
    unsigned count = 1;
    PTR_ARRAY_FOREACH (const Node, child, inner->children)
        count += step_count(child);
    return count;
}

/* Makes the step a sequence of copies of itself. */
static bool step_repeat(Composition *composition, Node *step, GError **error)
{
    static const Param row = {"repeat", &param_integer, .flags = PARAM_POSITIVE,
                              .maximum = EXPERIMENT_MAX_STEPS};
    Node *repeat = node_get(step, "repeat");
    int64_t times = 0;
    if (!param_integer.parse(&row, repeat, &times, error))
        return false;
    if (node_get(step, "until"))
        return node_fail(error, repeat->key,
                         "with 'repeat', 'until' could end each turn or all of them; put the inner "
                         "one under 'steps'");
    composition->steps += (unsigned)(times - 1) * step_count(step);
    if (composition->steps > EXPERIMENT_MAX_STEPS)
        return node_fail(error, repeat, "an experiment has at most %d steps", EXPERIMENT_MAX_STEPS);
    g_ptr_array_remove(step->children, repeat);
    const Node *name = node_get(step, "name");
    g_autofree char *base = g_strdup(name ? name->text : NULL);
    Node *turns = node_new_list();
    for (int turn = 1; turn <= times; turn++) {
        Node *copy = node_copy(step);
        g_autofree char *title =
            base ? g_strdup_printf("%s (%d of %d)", base, turn, (int)times) : NULL;
        if (title)
            node_set(copy, "name", node_new_scalar(title));
        node_append(turns, copy);
    }
    g_ptr_array_set_size(step->children, 0);
    if (base)
        node_set(step, "name", node_new_scalar(base));
    node_set(step, "steps", turns);
    return true;
}

static bool step_compose(Composition *composition, Node *step, const char *path, GError **error)
{
    if (++composition->steps > EXPERIMENT_MAX_STEPS)
        return node_fail(error, step, "an experiment has at most %d steps", EXPERIMENT_MAX_STEPS);
    const Node *around = composition->hosts;
    composition->hosts = node_get(step, "hosts") ?: around;
    bool whole = steps_compose(composition, node_get(step, "steps"), path, error) &&
                 steps_compose(composition, node_get(step, "parallel"), path, error);
    composition->hosts = around;
    return whole && (!node_get(step, "use") || step_use(composition, step, path, error)) &&
           (!node_get(step, "repeat") || step_repeat(composition, step, error));
}

static bool steps_compose(Composition *composition, Node *steps, const char *path, GError **error)
{
    if (steps && steps->kind == NODE_MAP)
        return step_compose(composition, steps, path, error);
    PTR_ARRAY_FOREACH (Node, step, steps ? steps->children : NULL)
        if (!step_compose(composition, step, path, error))
            return false;
    return true;
}

bool composition_expand(Node *document, const LoadOptions *options, json_t *files, GError **error)
{
    Composition composition = {options, files, .root = document};
    files_note(files, options->path, document);
    return vars_expand(document, options->overrides, NULL, error) &&
           steps_compose(&composition, node_get(document, "steps"), options->path, error);
}
