#include "injector/targets/files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

int handle_reopen(int handle)
{
    char path[32];
    g_snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static int root_open(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC,
                           .mode = (flags & O_TMPFILE) == O_TMPFILE ? 0600 : 0,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    /* A rename anywhere on the host makes the kernel give up on a path that has `..` in it. */
    int handle, tries = 16;
    do
        handle = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    while (handle < 0 && errno == EAGAIN && --tries);
    return handle;
}

int pid_open_path(pid_t pid, const char *path, int flags)
{
    char link[32];
    g_snprintf(link, sizeof link, "/proc/%d/root", pid);
    auto_fd root = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? -1 : root_open(root, path, flags);
}

char *foreign_file_read(int root, const char *path)
{
    auto_fd handle = root_open(root, path, O_PATH);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0)
        return NULL;
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)FOREIGN_FILE_MAX_BYTES) {
        errno = S_ISREG(status.st_mode) ? EFBIG : EINVAL;
        return NULL;
    }
    auto_fd fd = handle_reopen(handle);
    g_autofree char *text = g_malloc0((size_t)status.st_size + 1);
    return fd >= 0 && read(fd, text, (size_t)status.st_size) >= 0 ? g_steal_pointer(&text) : NULL;
}
