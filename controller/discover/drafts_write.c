/* drafts_check_folder and drafts_write. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "controller/discover/drafts.h"
#include "controller/local/caller.h"

static bool folder_refuse(const char *folder, const char *name, int number, GError **error)
{
    if (number == EEXIST)
        return raise_error(error, ERROR_REFUSED,
                           "%s already has %s, and nothing is overwritten; name another folder",
                           folder, name);
    return raise_error(error, ERROR_REFUSED, "cannot write to %s: %s", folder, g_strerror(number));
}

bool drafts_check_folder(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, DRAFTS_WORKSHEET, NULL);
    int number = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? EEXIST : errno;
    while (number == ENOENT && !g_str_equal(path, ".")) {
        g_autofree char *missing = path;
        path = g_path_get_dirname(missing);
        number = faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 ? 0 : errno;
    }
    return number == 0 || folder_refuse(folder, DRAFTS_WORKSHEET, number, error);
}

/* A file system that has no owners may refuse, and the file is as good. */
static void caller_take(const Caller *caller, int fd)
{
    if (caller->differs && fchown(fd, caller->uid, caller->gid) < 0)
        g_debug("cannot hand a draft over: %s", g_strerror(errno));
}

/* Returns an errno, or 0. Adds the name to `made` once the file is this command's. */
static int file_create(int folder, const char *name, const char *text, const Caller *caller,
                       GPtrArray *made)
{
    auto_fd fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno;
    g_ptr_array_add(made, (char *)name);
    caller_take(caller, fd);
    return dprintf(fd, "%s", text) < 0 || close(g_steal_fd(&fd)) < 0 ? errno : 0;
}

static bool folder_fill(json_t *drafts, const char *folder, const Caller *caller, GError **error)
{
    bool fresh = !g_file_test(folder, G_FILE_TEST_EXISTS);
    auto_fd fd = g_mkdir_with_parents(folder, 0777) == 0
                     ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (fresh ? O_NOFOLLOW : 0))
                     : -1;
    if (fd < 0)
        return folder_refuse(folder, "that name", errno, error);
    if (fresh)
        caller_take(caller, fd);
    g_autoptr(GPtrArray) made = g_ptr_array_new();
    const char *name = NULL;
    const json_t *text = NULL;
    json_object_foreach (drafts, name, text) {
        int number = file_create(fd, name, json_string_value(text), caller, made);
        if (number == 0)
            continue;
        PTR_ARRAY_FOREACH (const char, file, made)
            unlinkat(fd, file, 0);
        if (fresh)
            rmdir(folder);
        return folder_refuse(folder, name, number, error);
    }
    return true;
}

bool drafts_write(json_t *drafts, const char *folder, GError **error)
{
    g_auto(Caller) caller = {0};
    if (!caller_find(&caller, error))
        return false;
    /* A second Ctrl-C must not leave half of them. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool written = folder_fill(drafts, folder, &caller, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}
