#include "injector/targets/process.h"

#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "common/protocol.h"
#include "kernel/shared.h"

#define COMM_LENGTH 15
#define LISTED_PROCESSES 100

/* From the kernel's sched.h, which is not exported. */
#define PF_KTHREAD 0x00200000

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_EXIT_SIGNAL = 38,
};

typedef struct {
    char text[64];
} ProcPath;

static ProcPath proc_path(pid_t pid, const char *name)
{
    ProcPath path;
    g_snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

/* For the files that one read returns whole, which are read for thousands of processes. */
static bool pid_read_line(pid_t pid, const char *name, char *line, size_t size)
{
    auto_fd fd = open(proc_path(pid, name).text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, line, size);
    if (length <= 0)
        return false;
    line[length - 1] = '\0';
    return true;
}

GString *pid_read_file(pid_t pid, const char *name)
{
    auto_fd fd = open(proc_path(pid, name).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    GString *text = g_string_new(NULL);
    char block[4096];
    for (ssize_t length; (length = read(fd, block, sizeof block)) > 0;)
        g_string_append_len(text, block, length);
    return text;
}

/* The number in a link such as "socket:[812]", or 0. */
static ino_t link_inode(int directory, const char *path, const char *prefix)
{
    char text[48] = "";
    if (readlinkat(directory, path, text, sizeof text - 1) < 0 || !g_str_has_prefix(text, prefix))
        return 0;
    return strtoull(text + strlen(prefix), NULL, 10);
}

ino_t pid_netns(pid_t pid)
{
    return link_inode(AT_FDCWD, proc_path(pid, "ns/net").text, "net:[");
}

static bool name_is_essential(const char *name)
{
    __u64 padded[2] = {0};
    g_strlcpy((char *)padded, name, sizeof padded);
    return name_is_spared(padded);
}

bool process_read(pid_t pid, Process *process)
{
    char line[1024];
    if (pid <= 0 || !pid_read_line(pid, "stat", line, sizeof line))
        return false;
    /* The name may hold spaces and brackets of its own. */
    char *name = strchr(line, '('), *rest = strrchr(line, ')');
    if (!name || !rest || strlen(rest) < 4)
        return false;
    *rest = '\0';
    char state = rest[2];
    rest += 3;
    int64_t fields[STAT_EXIT_SIGNAL + 1];
    for (int i = STAT_STATE + 1; i <= STAT_EXIT_SIGNAL; i++)
        fields[i] = strtoll(rest, &rest, 10);

    /* A process whose first thread has exited shows as a zombie while the others run. */
    bool ended = (state == 'Z' || state == 'X') && fields[STAT_THREADS] <= 1;
    if (ended || (fields[STAT_FLAGS] & PF_KTHREAD) || fields[STAT_EXIT_SIGNAL] < 0 ||
        g_str_equal(name + 1, LOAD_WORKER_NAME))
        return false;
    *process = (Process){
        .pid = pid,
        .parent = (pid_t)fields[STAT_PARENT],
        .start_time = (uint64_t)fields[STAT_START_TIME],
        .netns = pid_netns(pid),
        .essential = pid == 1 || pid == getpid() || name_is_essential(name + 1),
    };
    g_strlcpy(process->name, name + 1, sizeof process->name);
    return true;
}

bool pids_visit(PidVisitor visit, void *context, GError **error)
{
    g_autoptr(DIR) directory = opendir("/proc");
    if (!directory)
        return raise_errno(error, errno, "cannot list /proc");
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (g_ascii_isdigit(entry->d_name[0]))
            visit(context, (pid_t)strtol(entry->d_name, NULL, 10), entry->d_ino);
    return true;
}

bool process_is_running(const Process *process)
{
    Process current;
    return process_read(process->pid, &current) && current.start_time == process->start_time;
}

int process_open(const Process *process)
{
    auto_fd fd = pidfd_open(process->pid, 0);
    /* The other two mean that the id is now a thread's. */
    if (fd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return -1;
    /* Read after opening, so that the id cannot have changed hands in between. */
    if (fd >= 0 && process_is_running(process))
        return g_steal_fd(&fd);
    errno = ESRCH;
    return -1;
}

void process_visit_sockets(const Process *process, SocketVisitor visit, void *context)
{
    g_autoptr(DIR) directory = opendir(proc_path(process->pid, "fd").text);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_name[0] == '.')
            continue;
        ino_t inode = link_inode(dirfd(directory), entry->d_name, "socket:[");
        if (inode && !visit(context, (int)strtol(entry->d_name, NULL, 10), inode))
            return;
    }
}

int pid_compare(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

static bool path_is_named(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    return g_str_equal(slash ? slash + 1 : path, name);
}

static bool executable_is_named(pid_t pid, const char *name)
{
    static const char replaced[] = " (deleted)";
    g_autofree char *path = g_file_read_link(proc_path(pid, "exe").text, NULL);
    if (path && g_str_has_suffix(path, replaced))
        path[strlen(path) - strlen(replaced)] = '\0';
    return path && path_is_named(path, name);
}

/* A script gives its name to `comm`, and stands after its interpreter and at most one option. */
static bool arguments_are_named(pid_t pid, const char *name, bool may_be_script)
{
    g_autoptr(GString) arguments = pid_read_file(pid, "cmdline");
    size_t at = 0;
    for (int left = may_be_script ? 3 : 1; arguments && left && at < arguments->len; left--) {
        if (path_is_named(arguments->str + at, name))
            return true;
        at += strlen(arguments->str + at) + 1;
    }
    return false;
}

bool pid_is_named(pid_t pid, const char *name)
{
    char comm[64];
    if (!pid_read_line(pid, "comm", comm, sizeof comm))
        return false;
    if (strlen(name) <= COMM_LENGTH)
        return g_str_equal(comm, name);
    return arguments_are_named(pid, name, strncmp(comm, name, COMM_LENGTH) == 0) ||
           executable_is_named(pid, name);
}

bool pid_runs_as(pid_t pid, uid_t uid)
{
    /* Unlike the files in it, the folder keeps its owner when the process may not be dumped. */
    struct stat status;
    return stat(proc_path(pid, "").text, &status) == 0 && status.st_uid == uid;
}

char *pid_command_line(pid_t pid)
{
    g_autoptr(GString) line = pid_read_file(pid, "cmdline");
    if (!line)
        return NULL;
    /* A process that sets its own title pads it. */
    while (line->len && line->str[line->len - 1] == '\0')
        g_string_truncate(line, line->len - 1);
    for (size_t i = 0; i < line->len; i++)
        if (line->str[i] == '\0')
            line->str[i] = ' ';
    return g_utf8_make_valid(line->str, (gssize)line->len);
}

json_t *processes_to_json(const GArray *processes)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < MIN(processes->len, LISTED_PROCESSES); i++) {
        const Process *process = &g_array_index(processes, Process, i);
        json_array_append_new(
            list, json_pack("{si so}", "pid", process->pid, "name", json_text(process->name)));
    }
    return list;
}

bool pids_contain(GArray *sorted, pid_t pid)
{
    return g_array_binary_search(sorted, &pid, pid_compare, NULL);
}

void processes_keep(GArray *processes, bool (*test)(void *context, const Process *process),
                    void *context)
{
    unsigned kept = 0;
    ARRAY_FOREACH (Process, process, processes)
        if (test(context, process))
            g_array_index(processes, Process, kept++) = *process;
    g_array_set_size(processes, kept);
}

static int process_compare_age(const void *left, const void *right)
{
    const Process *a = left, *b = right;
    return (a->start_time > b->start_time) - (a->start_time < b->start_time);
}

GArray *processes_founders(GArray *pids)
{
    GArray *founders = g_array_new(false, false, sizeof(Process));
    Process process;
    ARRAY_FOREACH (pid_t, pid, pids)
        if (process_read(*pid, &process) && !pids_contain(pids, process.parent))
            g_array_append_val(founders, process);
    g_array_sort(founders, process_compare_age);
    return founders;
}
