#include "injector/syscalls/seccomp/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "injector/syscalls/means.h"
#include "injector/syscalls/seccomp/wire.h"

/* Without the last, some hosts turn on a costly defence against speculation for the command. */
#define FILTER_FLAGS                                                                               \
    (SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |                   \
     SECCOMP_FILTER_FLAG_SPEC_ALLOW)

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(scmp_filter_ctx, seccomp_release, NULL)

/* The kernel checks the flags before it reads the program. */
bool filter_is_supported(void)
{
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, FILTER_FLAGS, NULL) < 0 && errno == EFAULT;
}

static int filter_load(const struct sock_fprog *program)
{
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, FILTER_FLAGS, program);
}

/* A process can have one listener. It may have inherited that, from another Squall or a container
 * runtime, and only a try tells. */
static bool listener_is_taken(void)
{
    if (prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
        return false;
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    pid_t child = fork();
    if (child == 0)
        _exit(filter_load(&(struct sock_fprog){1, &allow}) < 0 && errno == EBUSY);
    int status = 0;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status != 0;
}

/* Until the keeper has received a trapped call, a signal can end it with EINTR, unmade. Programs
 * expect that of the calls in the groups. A lost close, fork or pipe hangs or breaks a shell, so
 * all other calls are left to another means. */
static bool calls_bear_interruption(const CallSet *set)
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(CallChoice));
    for (CallChoice choice = {0}; choice.group < GROUP_NONE; choice.group++)
        g_array_append_val(groups, choice);
    CallSet grouped;
    call_set_fill(&grouped, groups);
    for (int number = 0; number < CALL_NUMBERS; number++)
        if (set->entries[number].conditions && !grouped.entries[number].conditions)
            return false;
    return true;
}

/* Returns 0 or a negative errno. */
static int filter_export(const CallSet *set, int fd)
{
    g_auto(scmp_filter_ctx) filter = seccomp_init(SCMP_ACT_ALLOW);
    int failure =
        filter ? seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) : -ENOMEM;
    const struct scmp_arg_cmp unmarked = {.arg = 3, .op = SCMP_CMP_NE, .datum_a = WIRE_MARK};
    for (int number = 0; !failure && number < CALL_NUMBERS; number++)
        if (set->entries[number].conditions)
            failure = seccomp_rule_add_array(filter, SCMP_ACT_NOTIFY, number, number == SYS_sendmsg,
                                             &unmarked);
    return failure ? failure : seccomp_export_bpf(filter, fd);
}

bool fault_spec_filter(const FaultSpec *spec, GBytes **filter, GError **error)
{
    if (spec->kind->methods != &syscall_methods || !filter_is_supported())
        return true;
    const SyscallSettings *settings = spec->settings;
    CallSet set;
    call_set_fill(&set, settings->calls);
    if (settings->means == MEANS_PTRACE || !calls_bear_interruption(&set) || listener_is_taken())
        return true;
    auto_fd fd = memfd_create("squall-filter", MFD_CLOEXEC);
    int failure = fd < 0 ? errno : -filter_export(&set, fd);
    if (failure)
        return raise_errno(error, failure, "cannot build the command's seccomp filter");
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    if (file)
        *filter = g_mapped_file_get_bytes(file);
    return file != NULL;
}

bool filter_enter(GBytes *filter, int keeper)
{
    size_t size = 0;
    struct sock_fprog program = {.filter = (void *)g_bytes_get_data(filter, &size)};
    program.len = size / sizeof *program.filter;
    auto_fd listener = filter_load(&program);
    return listener >= 0 && wire_send(keeper, "listener", listener);
}
