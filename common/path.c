#include "common/path.h"

#include <glib.h>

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
