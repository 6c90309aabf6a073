/* The input's first line is a query, and the rest a page. */
#include <math.h>

#include "probes/metrics/page.h"
#include "tests/fuzz/fuzz.h"

static unsigned page_count(const GString *page, bool needs_end, const Query *query)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GHashTable) series = page_select(page, needs_end, query, &error);
    check_outcome(series, error);
    if (!series)
        return 0;
    g_autoptr(GList) values = g_hash_table_get_values(series);
    for (const GList *link = values; link; link = link->next)
        g_assert_true(isfinite(*(const double *)link->data));
    g_assert_true(values && (query->sum || !values->next));
    return g_hash_table_size(series);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Input input = {(const char *)data, size};
    Input line = input_take_until(&input, "\n");
    g_autofree char *text = g_utf8_make_valid(line.at, (gssize)line.length);
    g_autoptr(Node) node = node_new_scalar(text);
    g_autoptr(GString) page = g_string_new_len(input.at, (gssize)input.length);
    g_autoptr(GError) error = NULL;
    Query query = {0};
    bool parsed = param_query.parse(NULL, node, &query, &error);
    check_outcome(parsed, error);
    if (parsed) {
        unsigned lax = page_count(page, false, &query), strict = page_count(page, true, &query);
        g_assert_true(strict == 0 || strict == lax);
    }
    param_query.clear(NULL, &query);
    return 0;
}
