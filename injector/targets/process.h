/* Processes, as /proc shows them. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/cleanup.h"
#include "common/error.h"

/* A process is its id and its start time, since ids are reused. */
typedef struct {
    pid_t pid, parent;
    uint64_t start_time;
    char name[16];  /* the kernel's `comm` */
    ino_t netns;    /* the inode of its network namespace */
    bool essential; /* PID 1, sshd or Squall itself: never a victim */
} Process;

/* Whether its sockets are never a target's. PID 1 may be all that a container has. */
static inline bool process_is_spared(const Process *process)
{
    return process->essential && process->pid != 1;
}

/* The `comm` of a load worker, which sits in a target's cgroup but is no part of any target. */
#define LOAD_WORKER_NAME "squall-load"

/* False if there is no such process, or it is a zombie, a kernel thread, a mere thread or a load
 * worker. */
bool process_read(pid_t pid, Process *process);

/* Whether this very process is still there. */
bool process_is_running(const Process *process);

/* A pidfd of this very process, or -1 with errno set: ESRCH if it is gone. */
int process_open(const Process *process);

/* Calls `visit` with the descriptor number and inode of each socket that the process holds, until
 * it returns false. */
typedef bool (*SocketVisitor)(void *context, int fd, ino_t inode);
void process_visit_sockets(const Process *process, SocketVisitor visit, void *context);

/* For GArray's sort and search: orders by id, whether the items are Process or pid_t. */
int pid_compare(const void *left, const void *right);

/* Calls `visit` with each id that /proc lists, in rising order, and the inode of its folder, which
 * changes when the id is reused. */
typedef void (*PidVisitor)(void *context, pid_t pid, ino_t inode);
bool pids_visit(PidVisitor visit, void *context, GError **error);

/* The whole of /proc/PID/`name`, with a NUL after it, or NULL. */
GString *pid_read_file(pid_t pid, const char *name);

/* The inode of its network namespace, or 0 with errno set. */
ino_t pid_netns(pid_t pid);

/* Whether `name` is its `comm`. A name that is too long for that is compared with the base names
 * of argv[0], the executable and the script. */
bool pid_is_named(pid_t pid, const char *name);

/* Whether `uid` is its effective user. */
bool pid_runs_as(pid_t pid, uid_t uid);

/* Its arguments joined by spaces, as valid UTF-8, or NULL. */
char *pid_command_line(pid_t pid);

/* {pid, name} for each of the first 100 in an array of Process. */
json_t *processes_to_json(const GArray *processes);

/* Whether an array of Process or pid_t, by rising id, has that id. */
bool pids_contain(GArray *sorted, pid_t pid);

/* Leaves in an array of Process those that pass the test, in their order. */
void processes_keep(GArray *processes, bool (*test)(void *context, const Process *process),
                    void *context);

/* Those of `pids`, which holds pid_t by rising id, whose parent is not among them: Process, oldest
 * first. */
GArray *processes_founders(GArray *pids);
