#include "controller/fleet/setup/folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include "common/cleanup.h"

FleetFolder *fleet_folder_lock(const char *path, GError **error)
{
    auto_fd fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "cannot open the fleet's folder %s: %s%s",
                    path, g_strerror(errno),
                    errno == ENOENT ? "; `squall fleet init` makes one" : "");
        return NULL;
    }
    if (flock(fd, LOCK_EX) < 0) {
        error_set_errno(error, errno, "cannot lock %s", path);
        return NULL;
    }
    FleetFolder *folder = g_new(FleetFolder, 1);
    *folder = (FleetFolder){path, g_steal_fd(&fd)};
    return folder;
}

void fleet_folder_free(FleetFolder *folder)
{
    if (folder)
        fd_clear(&folder->fd);
    g_free(folder);
}

bool fleet_folder_holds(const FleetFolder *folder, const char *name)
{
    return faccessat(folder->fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

char *fleet_folder_path(const FleetFolder *folder, const char *name)
{
    return g_build_filename(folder->path, name, NULL);
}

bool fleet_folder_make(const FleetFolder *folder, const char *name, GError **error)
{
    g_autofree char *path = fleet_folder_path(folder, name);
    return g_mkdir_with_parents(path, 0700) == 0 ||
           raise_errno(error, errno, "cannot make %s", path);
}

bool fleet_folder_write(const FleetFolder *folder, const char *name, const char *text, int mode,
                        GError **error)
{
    g_autofree char *path = fleet_folder_path(folder, name);
    return g_file_set_contents_full(
        path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, mode, error);
}

bool fleet_folder_flush(const FleetFolder *folder, GError **error)
{
    return syncfs(folder->fd) == 0 || raise_errno(error, errno, "cannot write %s", folder->path);
}
