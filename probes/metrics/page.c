#include "probes/metrics/page.h"

#include <math.h>
#include <string.h>

#include "common/text.h"

/* Of the query's name. Each is parsed on the loop, which an abort may be waiting for. */
#define MAX_SERIES 20000

typedef struct {
    const Query *query;
    GHashTable *series;
    unsigned line, named;
    bool ended;
} Scan;

static int label_compare(const void *one, const void *other)
{
    return strcmp(((const Label *)one)->name, ((const Label *)other)->name);
}

/* The same for a series whatever the order of its labels. */
static char *labels_key(GArray *labels)
{
    GString *key = g_string_new(NULL);
    g_array_sort(labels, label_compare);
    ARRAY_FOREACH (const Label, label, labels)
        if (*label->text)
            g_string_append_printf(key, "%s=%zu:%s", label->name, strlen(label->text), label->text);
    return g_string_free(key, false);
}

static bool at_line_end(const char *at)
{
    return *at == '\0' || *at == '\r' || *at == '\n';
}

/* A timestamp or an exemplar may follow. */
static bool value_take(const char *at, double *value)
{
    blanks_skip(&at);
    char *end = NULL;
    *value = g_ascii_strtod(at, &end);
    return !g_ascii_isspace(*at) && end != at && (at_line_end(end) || g_ascii_isspace(*end));
}

static bool scan_fail_line(const Scan *scan, GError **error)
{
    return raise_error(error, ERROR_FAILED, "line %u of the page is not a metric", scan->line);
}

static bool scan_series(Scan *scan, const char *at, GError **error)
{
    if (++scan->named > MAX_SERIES)
        return raise_error(error, ERROR_FAILED, "the page has over %d series of that name",
                           MAX_SERIES);
    g_autoptr(GArray) labels = labels_take(&at);
    double value = 0;
    if (!labels || !value_take(at, &value))
        return scan_fail_line(scan, error);
    bool unjudged = false;
    bool selected = query_selects(scan->query, labels, &unjudged);
    if (unjudged)
        return raise_error(error, ERROR_FAILED, "the query's pattern takes too long to match");
    if (!selected)
        return true;
    if (!isfinite(value))
        return raise_error(error, ERROR_FAILED, "the value on line %u is %s", scan->line,
                           isnan(value) ? "NaN" : "infinite");
    return g_hash_table_insert(scan->series, labels_key(labels), g_memdup2(&value, sizeof value)) ||
           raise_error(error, ERROR_FAILED, "line %u of the page repeats a series", scan->line);
}

/* Of other metrics only the name is read, which is enough to tell a page of something else. */
static bool scan_line(Scan *scan, const char *at, GError **error)
{
    blanks_skip(&at);
    if (at_line_end(at))
        return true;
    scan->ended = word_take(&at, "# EOF");
    if (scan->ended || *at == '#')
        return true;
    size_t length = name_length(at);
    if (at[length] != '{' && at[length] != ' ' && at[length] != '\t')
        return scan_fail_line(scan, error);
    bool named = strncmp(at, scan->query->name, length) == 0 && scan->query->name[length] == '\0';
    return !named || scan_series(scan, at + length, error);
}

static bool scan_page(Scan *scan, const GString *page, bool needs_end, GError **error)
{
    if (strlen(page->str) != page->len)
        return raise_error(error, ERROR_FAILED, "the page is not UTF-8 text");
    for (const char *at = text_skip_mark(page->str); *at;) {
        const char *end = strchrnul(at, '\n');
        scan->line++;
        blanks_skip(&at);
        if (!*end && *at && *at != '<' && !g_str_has_prefix(at, "# EOF"))
            return raise_error(error, ERROR_FAILED,
                               "the page is cut short: its last line has no line break");
        if (!scan_line(scan, at, error))
            return false;
        at = *end ? end + 1 : end;
    }
    return scan->ended || !needs_end ||
           raise_error(error, ERROR_FAILED, "the page is cut short: it does not end with # EOF");
}

static bool scan_check_count(const Scan *scan, GError **error)
{
    unsigned count = g_hash_table_size(scan->series);
    if (scan->named == 0)
        return raise_error(error, ERROR_FAILED, "the page has no series named %s",
                           scan->query->name);
    if (count == 0)
        return raise_error(error, ERROR_FAILED, "no series of %s has those labels",
                           scan->query->name);
    return count == 1 || scan->query->sum ||
           raise_error(error, ERROR_FAILED,
                       "%u series match; add a label, or wrap the query in sum()", count);
}

GHashTable *page_select(const GString *page, bool needs_end, const Query *query, GError **error)
{
    g_autoptr(GHashTable) series = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Scan scan = {query, .series = series};
    if (!scan_page(&scan, page, needs_end, error) || !scan_check_count(&scan, error))
        return NULL;
    return g_steal_pointer(&series);
}
