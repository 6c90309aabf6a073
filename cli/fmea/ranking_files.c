#include "cli/fmea/ranking_files.h"

#include <sys/stat.h>

#include "cli/running/reports.h"
#include "controller/settings.h"

static bool path_leads_to(const char *path, const struct stat *file)
{
    struct stat other;
    return path && stat(path, &other) == 0 && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

static bool evidence_reads(const Evidence *evidence, const struct stat *file)
{
    const char *path = NULL;
    const json_t *text = NULL;
    json_object_foreach (evidence->files, path, text)
        if (path_leads_to(path, file))
            return true;
    return path_leads_to(evidence->path, file);
}

static bool output_check(const Ranking *ranking, const char *flag, const char *path, GError **error)
{
    struct stat file;
    if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    if (path_leads_to(ranking->worksheet->path, &file))
        return raise_error(error, ERROR_INVALID,
                           "%s %s would overwrite the worksheet; give another name", flag, path);
    PTR_ARRAY_FOREACH (const Evidence, evidence, ranking->evidence)
        if (evidence_reads(evidence, &file))
            return raise_error(error, ERROR_INVALID,
                               "%s %s would overwrite an experiment; give another name", flag,
                               path);
    return true;
}

bool ranking_files_check(const Ranking *ranking, const Options *options, GError **error)
{
    char *csv = options_print_csv(options) ? NULL : options->fmea.csv;
    g_autoptr(Settings) settings = options->report ? settings_load(error) : NULL;
    return (settings || !options->report) && output_check(ranking, "--csv", csv, error) &&
           output_check(ranking, "--report", options->report, error) &&
           reports_check(&(Options){.report = options->report, .markdown = csv}, error);
}

/* Writes the run's report in a folder beside the page, and returns the way there from the page. */
static char *run_report_write(History *history, const char *run, const char *page, GError **error)
{
    g_autofree char *stem =
        g_strndup(page, strlen(page) - (g_str_has_suffix(page, ".html") ? strlen(".html") : 0));
    g_autofree char *folder = g_strconcat(stem, "-runs", NULL);
    g_autofree char *name = g_uri_escape_string(run, NULL, false);
    g_autofree char *path = g_strconcat(folder, "/", name, ".html", NULL);
    if (mkdir(folder, 0777) != 0 && errno != EEXIST) {
        error_set_errno(error, errno, "cannot make the folder '%s'", folder);
        return NULL;
    }
    g_autoptr(json_t) dossier = history_dossier(history, run, -1, error);
    if (!dossier || !reports_write(&(Options){.report = path}, dossier, error))
        return NULL;
    g_autofree char *base = g_path_get_basename(folder);
    g_autofree char *relative = g_strconcat(base, "/", name, ".html", NULL);
    return g_uri_escape_string(relative, "/", false);
}

static bool links_make(const Ranking *ranking, const char *page, GHashTable *links, GError **error)
{
    g_autoptr(Settings) settings = settings_load(error);
    g_autoptr(History) history = settings ? history_open(false, error) : NULL;
    if (!history)
        return false;
    if (!settings->url && path_is_stream(page)) /* nothing is beside it */
        return true;
    PTR_ARRAY_FOREACH (const Evidence, evidence, ranking->evidence) {
        if (!evidence->run)
            continue;
        char *link = settings->url ? g_strconcat(settings->url, "/#/runs/", evidence->run, NULL)
                                   : run_report_write(history, evidence->run, page, error);
        if (!link)
            return false;
        g_hash_table_insert(links, evidence->run, link);
    }
    return true;
}

static bool paths_share_folder(const char *first, const char *second)
{
    g_autofree char *one = g_path_get_dirname(first), *other = g_path_get_dirname(second);
    struct stat folder;
    return stat(one, &folder) == 0 && path_leads_to(other, &folder);
}

bool ranking_files_write(const Ranking *ranking, const Options *options, GError **error)
{
    const char *csv = options_print_csv(options) ? NULL : options->fmea.csv;
    if (csv && !report_save(
                   csv, ranking_to_csv(ranking, !paths_share_folder(csv, ranking->worksheet->path)),
                   error))
        return false;
    g_autoptr(GHashTable) links = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return !options->report ||
           (links_make(ranking, options->report, links, error) &&
            report_save(options->report, ranking_to_html(ranking, links), error));
}
