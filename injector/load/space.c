#include "injector/load/space.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/cleanup.h"

#define KIBIBYTE INT64_C(1024)

/* Left below a cgroup's limit whatever the floor, since the kernel charges pages in batches. */
#define LIMIT_MARGIN (2048 * KIBIBYTE)

typedef struct {
    const char *usage, *limit, *throttle, *cache;
} MemoryFiles;

static const MemoryFiles memory_files[] = {
    {"memory.current", "memory.max", "memory.high", "\ninactive_file "},
    {"memory.usage_in_bytes", "memory.limit_in_bytes", NULL, "\ntotal_inactive_file "},
};

static char *file_text(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

/* The number that follows `key`, or else `absent`. */
static int64_t text_number(const char *text, const char *key, int64_t absent)
{
    const char *found = text ? strstr(text, key) : NULL;
    if (!found)
        return absent;
    char *end = NULL;
    int64_t number = g_ascii_strtoll(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? absent : number;
}

static int64_t file_number(const char *folder, const char *name, const char *key, int64_t absent)
{
    g_autofree char *text = name ? file_text(folder, name) : NULL;
    return text_number(text, key, absent);
}

static bool folder_has(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return access(path, F_OK) == 0;
}

static const MemoryFiles *memory_files_of(const char *folder)
{
    for (size_t i = 0; i < G_N_ELEMENTS(memory_files); i++)
        if (folder_has(folder, memory_files[i].usage))
            return &memory_files[i];
    return NULL;
}

bool cgroup_counts_memory(const char *folder)
{
    return memory_files_of(folder);
}

static int64_t floor_bytes(Floor floor, int64_t total)
{
    return MAX(floor.bytes, (int64_t)(floor.share * (double)total));
}

static void space_bound(Space *space, int64_t room, Bound bound)
{
    if (room < space->room) {
        space->room = room;
        space->bound = bound;
    }
}

/* A floor in bytes is meant for the host, and may well exceed a small cgroup's limit. */
static void space_narrow(Space *space, const char *cgroup, double floor_share, int64_t host_total)
{
    const MemoryFiles *files = memory_files_of(cgroup);
    if (!files)
        return;
    int64_t limit = file_number(cgroup, files->limit, "", INT64_MAX);
    int64_t throttle = file_number(cgroup, files->throttle, "", INT64_MAX);
    limit = MIN(limit, throttle);
    if (limit >= host_total)
        return;
    int64_t used = file_number(cgroup, files->usage, "", limit) -
                   file_number(cgroup, "memory.stat", files->cache, 0);
    space_bound(space, limit - used - floor_bytes((Floor){LIMIT_MARGIN, floor_share}, limit),
                BOUND_CGROUP_MEMORY);
    if (limit < space->total) {
        space->total = limit;
        space->used = used;
        space->limited = true;
    }
}

bool space_of_memory(const char *cgroup, Floor floor, Space *space, GError **error)
{
    g_autofree char *host = file_text("/proc", "meminfo");
    int64_t total = text_number(host, "MemTotal:", -1) * KIBIBYTE;
    int64_t available = text_number(host, "MemAvailable:", -1) * KIBIBYTE;
    if (total < 0 || available < 0)
        return raise_error(error, ERROR_REFUSED, "cannot read /proc/meminfo: mount /proc in full");
    *space = (Space){total, total - available, available - floor_bytes(floor, total),
                     BOUND_HOST_MEMORY, .in_memory = true};
    g_autofree char *folder = g_strdup(cgroup);
    for (char *slash; (slash = strrchr(folder, '/')) && folder_has(folder, "cgroup.procs");
         *slash = '\0')
        space_narrow(space, folder, floor.share, total);
    return true;
}

bool space_of_disk(int file, const char *cgroup, const Floors *floors, Space *space, GError **error)
{
    struct statfs status;
    if (fstatfs(file, &status) < 0)
        return raise_errno(error, errno, "cannot measure the file system");
    int64_t used = (int64_t)(status.f_blocks - status.f_bfree) * status.f_frsize;
    /* The blocks that are reserved for root are taken only where there is no floor at all. */
    bool floorless = floors->disk.bytes == 0 && floors->disk.share == 0;
    int64_t available = (int64_t)(floorless ? status.f_bfree : status.f_bavail) * status.f_frsize;
    *space =
        (Space){used + available, used, available - floor_bytes(floors->disk, used + available),
                BOUND_DISK, .in_memory = status.f_type == TMPFS_MAGIC};
    if (!space->in_memory)
        return true;
    Space memory;
    if (!space_of_memory(cgroup, floors->memory, &memory, error))
        return false;
    space_bound(space, memory.room, memory.bound);
    return true;
}

int64_t space_wanted(const Space *space, Amount size, double progress, int64_t held)
{
    double value = ramp_at(size.value, progress);
    if (!size.is_share)
        return (int64_t)value;
    int64_t level = (int64_t)(value * (double)space->total);
    return CLAMP(level - space->used + held, 0, level);
}
