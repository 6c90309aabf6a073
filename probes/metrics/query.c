#include "probes/metrics/query.h"

#include "probes/search.h"

static bool call_take(const char **at, const char *function)
{
    const char *after = *at;
    bool found = word_take(&after, function) && word_take(&after, "(");
    *at = found ? after : *at;
    return found;
}

/* As in PromQL, a pattern must match the whole of a label's text. */
static bool patterns_compile(Query *query, const Node *node, GError **error)
{
    query->patterns = g_ptr_array_new_with_free_func(search_free);
    ARRAY_FOREACH (const Label, matcher, query->matchers) {
        g_autofree char *whole = g_strconcat("(?s)^(?:", matcher->text, ")\\z", NULL);
        g_autoptr(GRegex) pattern = matcher->is_pattern ? g_regex_new(whole, 0, 0, NULL) : NULL;
        if (matcher->is_pattern && !pattern)
            return node_fail(error, node, "the pattern for '%s' is not a valid regular expression",
                             matcher->name);
        g_ptr_array_add(query->patterns, search_new(pattern));
    }
    return true;
}

static bool query_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                        GError **error)
{
    Query *query = value;
    if (!node_scalar(node, error))
        return false;
    g_autofree char *text = g_strstrip(g_strdelimit(g_strdup(node->text), "\r\n", ' '));
    const char *at = text;
    query->sum = call_take(&at, "sum");
    query->rate = call_take(&at, "rate");
    blanks_skip(&at);
    query->name = g_strndup(at, name_length(at));
    at += name_length(at);
    query->matchers = labels_take(&at);
    if (query->matchers && word_take(&at, "["))
        return node_fail(error, node,
                         "a page has no history: rate() takes no range, and compares each read "
                         "with the last. Put 'over' in the condition");
    if (!*query->name || !query->matchers || (query->rate && !word_take(&at, ")")) ||
        (query->sum && !word_take(&at, ")")) || *at)
        return node_fail(error, node,
                         "expected name{label=\"text\"}, perhaps inside rate(), sum() or "
                         "sum(rate()); other PromQL needs a prometheus probe");
    return patterns_compile(query, node, error);
}

static void query_clear(G_GNUC_UNUSED const Param *param, void *value)
{
    Query *query = value;
    g_clear_pointer(&query->name, g_free);
    g_clear_pointer(&query->matchers, g_array_unref);
    g_clear_pointer(&query->patterns, g_ptr_array_unref);
}

const ParamType param_query = {"QUERY", sizeof(Query), query_parse, NULL, query_clear};

/* A label that is absent is empty. */
static const char *labels_find(const GArray *labels, const char *name)
{
    ARRAY_FOREACH (const Label, label, labels)
        if (g_str_equal(label->name, name))
            return label->text;
    return "";
}

bool query_selects(const Query *query, const GArray *labels, bool *unjudged)
{
    for (unsigned i = 0; i < query->matchers->len; i++) {
        const Label *matcher = &g_array_index(query->matchers, Label, i);
        const char *text = labels_find(labels, matcher->name);
        bool matches = matcher->is_pattern
                           ? search_matches(query->patterns->pdata[i], text, unjudged)
                           : g_str_equal(matcher->text, text);
        if (matches == matcher->negated)
            return false;
    }
    return true;
}
