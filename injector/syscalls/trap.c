#include "injector/syscalls/trap.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

Trap *trap_new(FaultSpec *spec, const char *real_path, uint64_t seed, int gauge_fd, GError **error)
{
    g_autoptr(Trap) trap = g_new0(Trap, 1);
    trap->spec = fault_spec_ref(spec);
    trap->settings = spec->settings;
    trap->real_path = g_strdup(real_path);
    trap->seed = seed;
    trap->random = g_rand_new_with_seed((guint32)(seed ^ seed >> 32));
    call_set_fill(&trap->set, trap->settings->calls);
    trap->gauge_fd = gauge_fd >= 0 ? gauge_fd : memfd_create("squall-gauge", MFD_CLOEXEC);
    void *memory =
        ftruncate(trap->gauge_fd, sizeof(Gauge)) < 0
            ? MAP_FAILED
            : mmap(NULL, sizeof(Gauge), PROT_READ | PROT_WRITE, MAP_SHARED, trap->gauge_fd, 0);
    if (memory == MAP_FAILED) {
        error_set_errno(error, errno, "cannot share a fault's counters");
        return NULL;
    }
    trap->gauge = memory;
    return g_steal_pointer(&trap);
}

void trap_free(Trap *trap)
{
    if (trap->gauge)
        munmap(trap->gauge, sizeof(Gauge));
    fd_clear(&trap->gauge_fd);
    g_rand_free(trap->random);
    g_free(trap->real_path);
    fault_spec_free(trap->spec);
    g_free(trap);
}

typedef struct {
    char text[64];
} ProcLink;

static ProcLink descriptor_link(pid_t thread, int fd)
{
    ProcLink link;
    if (fd == AT_FDCWD)
        g_snprintf(link.text, sizeof link.text, "/proc/%d/cwd", thread);
    else
        g_snprintf(link.text, sizeof link.text, "/proc/%d/fd/%d", thread, fd);
    return link;
}

static bool call_meets(const SystemCall *call, const CallEntry *entry)
{
    if (entry->conditions & ON_ANYTHING)
        return true;
    struct statx status;
    int fd = (int)call->arguments[entry->file.descriptor];
    /* A file system's server is not asked: it may be stuck, or be waiting for this very thread. */
    if (statx(AT_FDCWD, descriptor_link(call->thread, fd).text, AT_STATX_DONT_SYNC, STATX_TYPE,
              &status) < 0)
        return false;
    return entry->conditions & (S_ISREG(status.stx_mode) || S_ISBLK(status.stx_mode) ? ON_FILE
                                : S_ISSOCK(status.stx_mode)                          ? ON_SOCKET
                                                                                     : 0);
}

/* NULL if it names none. A read stops at the first page that is not mapped. */
static char *call_file(const SystemCall *call, FileArguments file)
{
    char name[PATH_MAX + 1] = "";
    if (file.path >= 0) {
        struct iovec here = {name, PATH_MAX},
                     there = {(void *)call->arguments[file.path], PATH_MAX};
        process_vm_readv(call->thread, &here, 1, &there, 1, 0);
    }
    if (*name == '/')
        return g_canonicalize_filename(name, "/");
    if (file.path < 0 && file.descriptor < 0)
        return NULL;
    int fd = file.descriptor >= 0 ? (int)call->arguments[file.descriptor] : AT_FDCWD;
    g_autofree char *base = g_file_read_link(descriptor_link(call->thread, fd).text, NULL);
    return base && *base == '/' ? g_canonicalize_filename(name, base) : NULL;
}

/* The kernel spells a file that has lost its name with a remark after it. */
static bool path_is_under(const char *path, const char *root)
{
    size_t length = g_str_equal(root, "/") ? 0 : strlen(root);
    return strncmp(path, root, length) == 0 &&
           (!path[length] || path[length] == '/' || g_str_equal(path + length, " (deleted)"));
}

static bool trap_covers_file(const Trap *trap, const SystemCall *call, FileArguments arguments)
{
    if (!trap->settings->path)
        return true;
    g_autofree char *file = call_file(call, arguments);
    return file && (path_is_under(file, trap->settings->path) ||
                    (trap->real_path && path_is_under(file, trap->real_path)));
}

bool trap_judge(Trap *trap, const SystemCall *call, bool failing, Sentence *sentence)
{
    const SyscallSettings *settings = trap->settings;
    Gauge *gauge = trap->gauge;
    if (call->number < 0 || call->number >= CALL_NUMBERS)
        return false;
    const CallEntry *entry = &trap->set.entries[call->number];
    if (!entry->conditions || !trap_strikes(trap, clock_now()) || !call_meets(call, entry))
        return false;
    if (!trap_covers_file(trap, call, entry->file)) {
        gauge->elsewhere++;
        return false;
    }
    uint64_t matched = ++gauge->matched;
    double progress = gauge->progress;
    if ((failing && settings->error) || (settings->first && matched > (uint64_t)settings->first) ||
        g_rand_double(trap->random) >= ramp_at(settings->chance, progress))
        return false;
    gauge->affected++;
    *sentence = (Sentence){settings->error, delay_draw(&settings->delay, progress, trap->random)};
    return true;
}
