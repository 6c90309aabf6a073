#include "controller/fmea/ranking.h"

#include "controller/report/extract.h"

/* Several spellings of a path lead to one file, which has one Evidence. */
typedef struct {
    Ranking *ranking;
    const json_t *sets;
    const char *folder;
    GHashTable *by_file; /* to Evidence */
} Gathering;

static Evidence *gathering_load(const Gathering *gathering, const char *spelling)
{
    g_autofree char *path = g_path_is_absolute(spelling) || g_str_equal(gathering->folder, ".")
                                ? g_strdup(spelling)
                                : g_build_filename(gathering->folder, spelling, NULL);
    g_autoptr(Evidence) evidence = evidence_new(*spelling ? path : NULL, gathering->sets);
    if (evidence->files) {
        /* Through a link in another folder, the same file uses other files. */
        g_autofree char *key = g_strconcat(evidence->digest, evidence->real_path, NULL);
        Evidence *known = g_hash_table_lookup(gathering->by_file, key);
        if (known)
            return known;
        g_hash_table_insert(gathering->by_file, g_steal_pointer(&key), evidence);
    }
    g_ptr_array_add(gathering->ranking->evidence, evidence);
    return g_steal_pointer(&evidence);
}

static void ranking_load(Ranking *ranking, const json_t *sets)
{
    g_autofree char *folder = g_path_get_dirname(ranking->worksheet->path ?: ".");
    g_autoptr(GHashTable) by_spelling = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_file = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const Gathering gathering = {ranking, sets, folder, by_file};
    ARRAY_FOREACH (const FailureMode, mode, ranking->worksheet->modes) {
        const char *spelling = mode->experiment ?: "";
        Evidence *evidence = g_hash_table_lookup(by_spelling, spelling);
        if (!evidence) {
            evidence = gathering_load(&gathering, spelling);
            g_hash_table_insert(by_spelling, (void *)spelling, evidence);
        }
        Risk risk = {mode, evidence, failure_mode_rpn(mode), mode->severity >= SEVERITY_FLAGGED};
        g_array_append_val(ranking->risks, risk);
    }
}

static bool ranking_takes_set(const Ranking *ranking, const json_t *set)
{
    PTR_ARRAY_FOREACH (const Evidence, evidence, ranking->evidence)
        JSON_FOREACH (taken, evidence->sets)
            if (taken == set)
                return true;
    return false;
}

static bool ranking_check_sets(const Ranking *ranking, const json_t *sets, GError **error)
{
    JSON_FOREACH (set, sets) {
        const char *text = json_string_value(set);
        if (!strchr(text, '='))
            return raise_error(error, ERROR_INVALID, "--set %s: expected NAME=VALUE", text);
        if (!ranking_takes_set(ranking, set))
            return raise_error(error, ERROR_INVALID,
                               "--set: no experiment of the worksheet has the variable '%.*s'",
                               (int)strcspn(text, "="), text);
    }
    return true;
}

static bool ranking_gather(Ranking *ranking, const char *reach, Duration stale_after,
                           GError **error)
{
    g_autoptr(History) history = history_open(false, error);
    if (!history)
        return false;
    SourceReader *reader = source_reader_new(history);
    PTR_ARRAY_FOREACH (Evidence, evidence, ranking->evidence)
        evidence_gather(evidence, reader, reach, stale_after);
    return source_reader_finish(reader, error);
}

static int risks_compare(const void *left, const void *right)
{
    const Risk *first = left, *second = right;
    if (first->rpn != second->rpn)
        return second->rpn - first->rpn;
    return (int)(second->mode->severity - first->mode->severity);
}

Ranking *ranking_new(const Worksheet *worksheet, const json_t *sets, const char *reach,
                     Duration stale_after, GError **error)
{
    g_autoptr(Ranking) ranking = g_new0(Ranking, 1);
    ranking->worksheet = worksheet;
    ranking->risks = g_array_new(false, false, sizeof(Risk));
    ranking->evidence = g_ptr_array_new_with_free_func((GDestroyNotify)evidence_free);
    ranking_load(ranking, sets);
    if (!ranking_check_sets(ranking, sets, error) ||
        !ranking_gather(ranking, reach, stale_after, error))
        return NULL;
    g_array_sort(ranking->risks, risks_compare); /* which is stable */
    ARRAY_FOREACH (const Risk, risk, ranking->risks) {
        ranking->counts[risk->evidence->state]++;
        ranking->flagged += risk->flagged;
    }
    return g_steal_pointer(&ranking);
}

void ranking_free(Ranking *ranking)
{
    g_array_unref(ranking->risks);
    g_ptr_array_unref(ranking->evidence);
    g_free(ranking);
}

GPtrArray *ranking_run_order(const Ranking *ranking)
{
    GPtrArray *order = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (int flagged = 1; flagged >= 0; flagged--)
        ARRAY_FOREACH (const Risk, risk, ranking->risks)
            if (risk->flagged == flagged && risk->evidence->path &&
                g_hash_table_add(seen, (void *)risk->evidence))
                g_ptr_array_add(order, (void *)risk->evidence);
    return order;
}
