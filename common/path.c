#include "common/path.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>

const char *path_absolute(const char *path)
{
    if (g_path_is_absolute(path))
        return g_intern_string(path);
    g_autofree char *directory = g_get_current_dir();
    g_autofree char *whole = g_build_filename(directory, path, NULL);
    return g_intern_string(whole);
}

const char *path_from_environment(const char *variable)
{
    const char *path = g_getenv(variable);
    return path && *path ? path_absolute(path) : NULL;
}

const char *path_of_configuration(const char *named, const char *usual)
{
    if (named)
        return named;
    /* A file that is there but out of reach, or a dangling link, must not pass for none. */
    struct stat status;
    return lstat(usual, &status) == 0 || errno != ENOENT ? usual : NULL;
}
