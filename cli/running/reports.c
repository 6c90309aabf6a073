#include "cli/running/reports.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/terminal/writer.h"
#include "common/protocol.h"
#include "controller/history/history.h"
#include "controller/report/report.h"
#include "controller/result.h"

/* Stdout or stderr, if the file is what one of them writes to; else -1. */
static int standard_stream_find(const struct stat *file)
{
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && stream.st_dev == file->st_dev &&
            stream.st_ino == file->st_ino)
            return fd;
    return -1;
}

bool path_is_stream(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 &&
           (!S_ISREG(file.st_mode) || standard_stream_find(&file) >= 0 ||
            g_str_has_prefix(path, "/dev/fd/") || g_str_has_prefix(path, "/proc/self/fd/"));
}

/* Where a link leads, so that the link stays. */
static char *path_follow(const char *path)
{
    return realpath(path, NULL) ?: g_canonicalize_filename(path, NULL);
}

/* Why it could not be written, as an errno; or 0. */
static int path_find_obstacle(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0) {
        if (errno != ENOENT || !*path || g_str_has_suffix(path, "/"))
            return errno;
    } else if (S_ISDIR(file.st_mode)) {
        return EISDIR;
    } else if (path_is_stream(path)) {
        return standard_stream_find(&file) >= 0 || access(path, W_OK) == 0 ? 0 : errno;
    }
    g_autofree char *real = path_follow(path), *folder = g_path_get_dirname(real);
    return access(folder, W_OK | X_OK) == 0 ? 0 : errno;
}

static bool path_check(const char *path, ErrorCode code, GError **error)
{
    int obstacle = path_find_obstacle(path);
    return obstacle == 0 ||
           raise_error(error, code, "cannot write the report '%s': %s", path, g_strerror(obstacle));
}

bool reports_check(const Options *options, GError **error)
{
    const char *paths[] = {options->report, options->markdown, options->junit};
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        if (!paths[i])
            continue;
        if (options->dry_run)
            return raise_error(error, ERROR_INVALID, "a dry run has no report to write");
        if (!path_check(paths[i], ERROR_INVALID, error))
            return false;
        if (!path_is_stream(paths[i]) && !g_hash_table_add(seen, path_follow(paths[i])))
            return raise_error(error, ERROR_INVALID, "two reports cannot both go to '%s'",
                               paths[i]);
    }
    return true;
}

bool report_save(const char *path, GString *taken, GError **error)
{
    g_autoptr(GString) text = taken;
    if (!path_check(path, ERROR_FAILED, error))
        return false;
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && path_is_stream(path)) {
        int standard = standard_stream_find(&file);
        auto_fd fd = standard >= 0 ? fcntl(standard, F_DUPFD_CLOEXEC, 0)
                                   : open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
        return (fd >= 0 && write_fully(fd, text->str)) ||
               raise_errno(error, errno, "cannot write the report '%s'", path);
    }
    g_autofree char *real = path_follow(path);
    if (g_file_set_contents_full(real, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_CONSISTENT,
                                 exists ? (int)(file.st_mode & 0666) : 0666, error))
        return true;
    g_prefix_error(error, "cannot write the report '%s': ", path);
    return false;
}

/* A file that could not be replaced is removed, lest an earlier pass be read from it. */
static bool junit_save(const char *path, const json_t *dossier, GError **error)
{
    if (report_save(path, report_junit(dossier), error))
        return true;
    if (!path_is_stream(path))
        unlink(path);
    return false;
}

/* A report is worth having without its comparison, so a history that fails is passed over. */
static json_t *previous_find(const json_t *dossier)
{
    if (json_object_get(dossier, "previous")) /* a server's */
        return json_incref(json_object_get(dossier, "previous"));
    g_autoptr(History) history = *message_text(dossier, "id") ? history_open(false, NULL) : NULL;
    return history ? history_previous(history, dossier, NULL) : NULL;
}

bool reports_write(const Options *options, const json_t *dossier, GError **error)
{
    g_autoptr(json_t) previous =
        options->report || options->markdown ? previous_find(dossier) : NULL;
    GError *first = NULL;
    if (options->report)
        report_save(options->report, report_html(dossier, previous), &first);
    if (options->markdown)
        report_save(options->markdown, report_markdown(dossier, previous), first ? NULL : &first);

    /* The command is about to fail, and CI must not hear otherwise. */
    g_autoptr(json_t) told = json_copy((json_t *)dossier);
    if (first && g_str_equal(message_text(dossier, "verdict"), "passed"))
        json_object_update_new(
            told, json_pack("{ss so}", "verdict", "error", "reason", json_text(first->message)));
    if (options->junit)
        junit_save(options->junit, told, first ? NULL : &first);
    if (first)
        g_propagate_error(error, first);
    return !first;
}

static json_t *dossier_invent(const Options *options, const char *name, const char *verdict,
                              const char *reason)
{
    json_t *sets = json_array();
    ARRAY_FOREACH (char *, set, options->set)
        json_array_append_new(sets, json_text(*set));
    return json_pack("{so ss so sI so}", "name", json_text(name), "verdict", verdict, "reason",
                     json_text(reason), "started", (json_int_t)(g_get_real_time() / G_USEC_PER_SEC),
                     "sets", sets);
}

void reports_write_error(const Options *options, const char *name, const GError *error)
{
    g_autoptr(json_t) dossier =
        dossier_invent(options, name, verdict_name(verdict_of_error(error)), error->message);
    if (!options->dry_run)
        reports_write(options, dossier, NULL);
}

void reports_forestall(const Options *options, const char *name)
{
    g_autoptr(json_t) dossier = dossier_invent(options, name, "interrupted", "");
    if (options->junit && !options->dry_run && !path_is_stream(options->junit))
        junit_save(options->junit, dossier, NULL);
}
