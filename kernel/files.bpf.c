/* Fails the file calls of a running process. Each fault loads a copy of its own.
 *
 * A security hook cannot tell which call it serves: one call may pass it many times, and the kernel
 * passes it for work of its own. So a tracepoint notes that the target has begun a chosen call, and
 * the first hook within that call judges it, by its arguments. For an open, that is the first step
 * of the look-up, before anything can have been created or truncated. */
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/magic.h>
#include <linux/stat.h>

#include "kernel/places.h"

char licence[] SEC("license") = "Dual MIT/GPL";

#define CGROUP_LEVELS 64

/* A thread's latest chosen call. */
struct call {
    __u64 number;
    enum { CALL_PASSES, CALL_UNJUDGED, CALL_FAILS } fate;
    struct climb climb;
};

/* Set before loading. */
const volatile struct file_call file_calls[FILE_CALLS];
const volatile struct file_place places[PLACE_SPELLINGS]; /* the root, without `path` */
const volatile int failure;
const volatile __u64 first, seed;
const volatile bool whole_cgroup; /* all in `cgroup` are the target, and `members` is not used */
const volatile bool guarded;      /* a policy protects something */

/* Written by the injector. All that was protected at the time `vetted` is in `doubts`. */
__u64 until, chance, cgroup, vetted;

/* Read by the injector. */
__u64 matched, affected, elsewhere;
bool heard;

#define TASK_MAP(value_type)                                                                       \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_TASK_STORAGE);                                                   \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                      \
        __type(key, int);                                                                          \
        __type(value, value_type);                                                                 \
    }

TASK_MAP(struct call) calls SEC(".maps");

/* These two are asked about a process's main thread. A doubt is the time at which it may have come
 * under a policy's protection. */
TASK_MAP(__u64) members SEC(".maps");
TASK_MAP(__u64) doubts SEC(".maps");

static __always_inline bool cgroup_holds_current(void)
{
    for (int level = 0; level < CGROUP_LEVELS; level++) {
        __u64 id = bpf_get_current_ancestor_cgroup_id(level);
        if (!id || id == cgroup)
            return id != 0;
    }
    return false;
}

static __always_inline bool process_is_spared(struct task_struct *process)
{
    __u64 name[2] = {0};
    bpf_core_read_str(name, sizeof name, &process->comm);
    if (name_is_spared(name))
        return true;
    const __u64 *doubt = bpf_task_storage_get(&doubts, process, 0, 0);
    return process->tgid == 1 || (doubt && *doubt >= vetted);
}

static __always_inline bool process_is_target(struct task_struct *process)
{
    if (!whole_cgroup && !bpf_task_storage_get(&members, process, 0, 0))
        return false;
    return (cgroup ? cgroup_holds_current() : !whole_cgroup) && !process_is_spared(process);
}

static __always_inline void doubt_raise(struct task_struct *task, __u64 time)
{
    __u64 *doubt = bpf_task_storage_get(&doubts, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (doubt && *doubt < time)
        *doubt = time;
}

/* A new thread is marked too, since it becomes the main one if it runs a program. */
SEC("tp_btf/sched_process_fork")
int squall_fork(__u64 *arguments)
{
    struct task_struct *parent = ((struct task_struct *)arguments[0])->group_leader;
    struct task_struct *child = (struct task_struct *)arguments[1];
    if (bpf_task_storage_get(&members, parent, 0, 0))
        bpf_task_storage_get(&members, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    const __u64 *doubt = bpf_task_storage_get(&doubts, parent, 0, 0);
    if (guarded && doubt && *doubt >= vetted)
        doubt_raise(child, bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sched_process_exec")
int squall_exec(__u64 *arguments)
{
    if (guarded)
        doubt_raise((struct task_struct *)arguments[0], bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sys_enter")
int squall_enter(__u64 *arguments)
{
    __u64 number = arguments[1];
    if (number >= FILE_CALLS || !file_calls[masked(number, FILE_CALLS)].chosen)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    bool wanted = process_is_target(task->group_leader) && bpf_ktime_get_ns() < until;
    struct call *call =
        bpf_task_storage_get(&calls, task, 0, wanted ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
    if (call) {
        call->number = number;
        call->fate = wanted ? CALL_UNJUDGED : CALL_PASSES;
    }
    return 0;
}

/* No chosen call names its file after the third. */
static __always_inline __u64 call_argument(const struct pt_regs *registers, int index)
{
    return index == 0   ? BPF_CORE_READ(registers, di)
           : index == 1 ? BPF_CORE_READ(registers, si)
                        : BPF_CORE_READ(registers, dx);
}

static __always_inline struct file *descriptor_file(const struct task_struct *task, __u32 fd)
{
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = NULL;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
    return file;
}

/* Newer kernels give an eventfd and its like the mode of a regular file, and hide that from stat.
 */
static __always_inline bool file_is_storage(const struct file *file)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    unsigned mode = BPF_CORE_READ(inode, i_mode);
    return (S_ISREG(mode) || S_ISBLK(mode)) &&
           BPF_CORE_READ(inode, i_sb, s_magic) != ANON_INODE_FS_MAGIC;
}

/* `name` is in the target's memory, or NULL. It starts from `base`, or from the working folder. */
static __always_inline bool place_covers(struct climb *climb, const struct task_struct *task,
                                         const struct file *base, const char *name)
{
    if (!places[0].depth || !places[1].depth)
        return true;
    climb_start(climb);
    if (name)
        climb_text(climb, bpf_probe_read_user_str(climb->text, sizeof climb->text, name));
    if (!name || climb->text[0] != '/') {
        const void *from =
            base ? (void *)base + bpf_core_field_offset(struct file, f_path)
                 : (void *)BPF_CORE_READ(task, fs) + bpf_core_field_offset(struct fs_struct, pwd);
        climb_folders(climb, from);
    }
    return climb_passed(climb, &places[0]) || climb_passed(climb, &places[1]);
}

/* SplitMix64, so that a seed strikes the same calls each time. */
static __always_inline __u64 call_roll(__u64 ordinal)
{
    __u64 bits = seed + ordinal * 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return (bits ^ bits >> 31) >> 32;
}

static __always_inline bool call_is_struck(struct call *call, const struct task_struct *task,
                                           const struct pt_regs *registers)
{
    const volatile struct file_call *kind = &file_calls[masked(call->number, FILE_CALLS)];
    int descriptor = kind->descriptor, path = kind->path;
    int fd = descriptor < 0 ? AT_FDCWD : (int)call_argument(registers, descriptor);
    const struct file *file = descriptor_file(task, fd);
    const char *name = path < 0 ? NULL : (const char *)call_argument(registers, path);
    if (bpf_ktime_get_ns() >= until || (!name && !file_is_storage(file)))
        return false;
    if (!place_covers(&call->climb, task, file, name)) {
        __sync_fetch_and_add(&elsewhere, 1);
        return false;
    }
    __u64 ordinal = __sync_fetch_and_add(&matched, 1) + 1;
    if ((first && ordinal > first) || call_roll(ordinal) >= chance)
        return false;
    __sync_fetch_and_add(&affected, 1);
    return true;
}

/* The result's register holds -ENOSYS until the call returns. What comes after that, such as a core
 * dump or the work of an io_uring, is no part of it. */
static __always_inline bool call_is_under_way(const struct call *call,
                                              const struct task_struct *task,
                                              const struct pt_regs *registers)
{
    return registers->orig_ax == call->number && registers->ax == (__u64)-ENOSYS &&
           !(task->thread_info.status & TS_COMPAT);
}

/* A call that has been struck fails every later hook too, as the kernel retries some look-ups. */
static __always_inline int call_judge(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct call *call = bpf_task_storage_get(&calls, task, 0, 0);
    if (!call || call->fate == CALL_PASSES)
        return 0;
    const struct pt_regs *registers = (const struct pt_regs *)bpf_task_pt_regs(task);
    if (!call_is_under_way(call, task, registers))
        return 0;
    if (call->fate == CALL_UNJUDGED)
        call->fate = call_is_struck(call, task, registers) ? CALL_FAILS : CALL_PASSES;
    return call->fate == CALL_FAILS ? -failure : 0;
}

SEC("lsm/file_permission")
int squall_transfer(void *arguments __attribute__((unused)))
{
    return call_judge();
}

SEC("lsm/inode_permission")
int squall_reach(void *arguments __attribute__((unused)))
{
    if (!heard)
        heard = true;
    return call_judge();
}
