#include "controller/serve/overrides.h"

#include "controller/model/model.h"

/* What may differ at a place in the document. */
typedef enum { LEEWAY_NONE, LEEWAY_AMOUNTS, LEEWAY_ANY, LEEWAY_STEP, LEEWAY_TOP } Leeway;

static Leeway leeway_within(Leeway outer, const char *key)
{
    static const char *const wording[] = {"description", "vars", NULL};
    static const char *const times[] = {"baseline", "recovery", "seed", NULL};
    static const char *const judging[] = {"name", "approve", "until", NULL};
    static const char *const aiming[] = {"run",    "target", "hosts",  "peer", "port",  "path",
                                         "signal", "except", "device", "host", "names", NULL};
    if (outer != LEEWAY_TOP && outer != LEEWAY_STEP)
        return outer;
    if (g_str_equal(key, "steps") || g_str_equal(key, "parallel"))
        return LEEWAY_STEP;
    if (outer == LEEWAY_TOP && g_strv_contains(wording, key))
        return LEEWAY_ANY;
    if (outer == LEEWAY_TOP)
        return g_strv_contains(times, key) ? LEEWAY_AMOUNTS : LEEWAY_NONE;
    if (g_strv_contains(judging, key) || g_str_equal(key, "expect"))
        return LEEWAY_ANY;
    return g_strv_contains(aiming, key) ? LEEWAY_NONE : LEEWAY_AMOUNTS;
}

/* "300ms", "5%", "10/s" or "0ms..1s" */
static bool text_is_amount(const char *text)
{
    return g_regex_match_simple(
        "^((?>\\d+(?:\\.\\d+)? ?(?:%|[a-zA-Z]*(?:/[a-z]+)?))+)(\\.\\.(?1))?\\z", text, 0, 0);
}

/* The key under which `changed` differs by more than it may, or NULL. */
static const char *nodes_find_excess(const Node *written, const Node *changed, Leeway leeway,
                                     const char *key)
{
    if (leeway == LEEWAY_ANY)
        return NULL;
    if (written->kind != changed->kind)
        return key;
    if (written->kind == NODE_SCALAR) {
        bool allowed = g_str_equal(written->text, changed->text) ||
                       (leeway == LEEWAY_AMOUNTS && text_is_amount(written->text) &&
                        text_is_amount(changed->text));
        return allowed ? NULL : key;
    }
    if (written->children->len != changed->children->len)
        return key;
    for (unsigned i = 0; i < written->children->len; i++) {
        const Node *one = written->children->pdata[i], *other = changed->children->pdata[i];
        const char *name = written->kind == NODE_MAP ? one->key->text : NULL;
        if (name && !g_str_equal(name, other->key->text))
            return key;
        const char *excess =
            nodes_find_excess(one, other, name ? leeway_within(leeway, name) : leeway,
                              name && leeway != LEEWAY_NONE ? name : key);
        if (excess)
            return excess;
    }
    return NULL;
}

static LoadOptions experiment_options(const Experiment *experiment, const char *const *sets)
{
    return (LoadOptions){sets, .path = experiment->path, .files = experiment->files};
}

static Node *experiment_compose(const Experiment *experiment, const char *const *sets,
                                GError **error)
{
    const LoadOptions options = experiment_options(experiment, sets);
    g_autoptr(json_t) files = json_object();
    g_autoptr(Node) document = composition_read(options.path, &options, error);
    return document && composition_expand(document, &options, files, error)
               ? g_steal_pointer(&document)
               : NULL;
}

static bool overrides_are_modest(const Experiment *experiment, const char *const *sets,
                                 GError **error)
{
    g_autoptr(Node) written = experiment_compose(experiment, NULL, error);
    g_autoptr(Node) changed = written ? experiment_compose(experiment, sets, error) : NULL;
    if (!changed)
        return false;
    const char *key = nodes_find_excess(written, changed, LEEWAY_TOP, "steps");
    return !key || raise_error(error, ERROR_REFUSED,
                               "these variables would change '%s'; a server changes only amounts, "
                               "conditions and wording, unless it has --any-set",
                               key);
}

bool overrides_check(const Experiment *experiment, const char *const *sets, bool unlimited,
                     GError **error)
{
    const LoadOptions options = experiment_options(experiment, sets);
    g_autoptr(Experiment) changed = experiment_load_file(&options, error);
    return changed && (unlimited || overrides_are_modest(experiment, sets, error));
}

json_t *overrides_describe(const Experiment *experiment)
{
    const Node *vars = experiment->vars_node;
    return node_is_empty(vars) ? json_object() : node_to_json(vars);
}
