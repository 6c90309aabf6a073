#include "injector/syscalls/calls.h"

#include <seccomp.h>

#include "common/suggest.h"

static const char *const group_names[] = {"file-read", "file-write", "sync", "open", "network"};

#define BY_DESCRIPTOR(index)                                                                       \
    {                                                                                              \
        index, -1                                                                                  \
    }
#define BY_PATH                                                                                    \
    {                                                                                              \
        -1, 0                                                                                      \
    }
#define BY_PATH_AT                                                                                 \
    {                                                                                              \
        0, 1                                                                                       \
    }
#define NO_FILE                                                                                    \
    {                                                                                              \
        -1, -1                                                                                     \
    }

/* A name that the architecture lacks is passed over. */
static const struct {
    CallGroup group;
    CallCondition condition;
    FileArguments file;
    const char *names;
} families[] = {
    {GROUP_FILE_READ, ON_FILE, BY_DESCRIPTOR(0), "read readv pread64 preadv preadv2"},
    {GROUP_FILE_WRITE, ON_FILE, BY_DESCRIPTOR(0),
     "write writev pwrite64 pwritev pwritev2 fallocate sendfile"},
    {GROUP_FILE_WRITE, ON_FILE, BY_DESCRIPTOR(2), "copy_file_range splice"},
    {GROUP_SYNC, ON_ANYTHING, BY_DESCRIPTOR(0), "fsync fdatasync sync_file_range syncfs"},
    {GROUP_SYNC, ON_ANYTHING, NO_FILE, "msync"},
    {GROUP_OPEN, ON_ANYTHING, BY_PATH, "open creat"},
    {GROUP_OPEN, ON_ANYTHING, BY_PATH_AT, "openat openat2"},
    {GROUP_NETWORK, ON_ANYTHING, NO_FILE,
     "socket connect accept accept4 sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg"},
    {GROUP_NETWORK, ON_SOCKET, BY_DESCRIPTOR(0), "read readv write writev sendfile"},
    {GROUP_NONE, ON_ANYTHING, BY_DESCRIPTOR(0),
     "close fstat fstatfs ftruncate lseek flock fcntl ioctl fchmod fchown fchdir getdents64 "
     "fadvise64 readahead fgetxattr fsetxattr"},
    {GROUP_NONE, ON_ANYTHING, BY_DESCRIPTOR(4), "mmap"},
    {GROUP_NONE, ON_ANYTHING, BY_PATH,
     "stat lstat statfs access truncate rename mkdir rmdir link unlink readlink chmod chown lchown "
     "chdir execve getxattr setxattr"},
    {GROUP_NONE, ON_ANYTHING, BY_PATH_AT,
     "newfstatat statx faccessat faccessat2 renameat renameat2 mkdirat mknodat linkat unlinkat "
     "readlinkat fchmodat fchownat utimensat execveat"},
};

/* A process that cannot make these cannot go on, or end. */
static const char *const vital[] = {"exit", "exit_group", "rt_sigreturn", "restart_syscall", NULL};

static int call_number(const char *name)
{
    int number = seccomp_syscall_resolve_name(name);
    return number < CALL_NUMBERS ? number : -1;
}

static bool call_refuse(const Node *node, const char *word, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(free);
    for (size_t group = 0; group < G_N_ELEMENTS(group_names); group++)
        g_ptr_array_add(names, strdup(group_names[group]));
    for (int number = 0; number < CALL_NUMBERS; number++) {
        char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
        if (name)
            g_ptr_array_add(names, name);
    }
    g_ptr_array_add(names, NULL);
    g_autofree char *hint = suggest_name(word, (const char *const *)names->pdata);
    return node_fail(error, node, "unknown system call or group '%s'%s", word, hint);
}

static bool call_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                       GError **error)
{
    if (!node_scalar(node, error))
        return false;
    g_autofree char *word = g_ascii_strdown(node->text, -1);
    CallChoice *choice = value;
    for (choice->group = 0; choice->group < GROUP_NONE; choice->group++)
        if (g_str_equal(word, group_names[choice->group]))
            return true;
    if (g_strv_contains(vital, word))
        return node_fail(error, node, "%s cannot fail or wait without breaking the process", word);
    choice->number = call_number(word);
    return choice->number >= 0 || call_refuse(node, word, error);
}

char *call_choice_name(CallChoice choice)
{
    if (choice.group != GROUP_NONE)
        return g_strdup(group_names[choice.group]);
    g_autofree char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, choice.number);
    return g_strdup(name);
}

static char *call_format(G_GNUC_UNUSED const Param *param, const void *value)
{
    return call_choice_name(*(const CallChoice *)value);
}

const ParamType param_call = {"CALL", sizeof(CallChoice), call_parse, call_format, NULL};

static void call_set_add_family(CallSet *set, size_t family, const bool chosen[GROUP_NONE + 1])
{
    g_auto(GStrv) names = g_strsplit(families[family].names, " ", -1);
    for (char **name = names; *name; name++) {
        int number = call_number(*name);
        if (number < 0)
            continue;
        set->entries[number].file = families[family].file;
        if (chosen[families[family].group])
            set->entries[number].conditions |= families[family].condition;
    }
}

void call_set_fill(CallSet *set, const GArray *choices)
{
    bool chosen[GROUP_NONE + 1] = {0};
    for (int number = 0; number < CALL_NUMBERS; number++)
        set->entries[number] = (CallEntry){0, NO_FILE};
    ARRAY_FOREACH (const CallChoice, choice, choices) {
        if (choice->group == GROUP_NONE)
            set->entries[choice->number].conditions = ON_ANYTHING;
        else
            chosen[choice->group] = true;
    }
    for (size_t family = 0; family < G_N_ELEMENTS(families); family++)
        call_set_add_family(set, family, chosen);
}

bool call_choice_has_file(CallChoice choice)
{
    if (choice.group != GROUP_NONE)
        return choice.group != GROUP_NETWORK;
    CallSet set;
    call_set_fill(&set, NULL);
    FileArguments file = set.entries[choice.number].file;
    return file.descriptor >= 0 || file.path >= 0;
}
