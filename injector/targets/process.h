/* Processes, as /proc shows them. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

/* A process is its id and its start time, since ids are reused. */
typedef struct {
    pid_t pid;
    uint64_t start_time;
    char name[16];  /* the kernel's `comm` */
    ino_t netns;    /* the inode of its network namespace */
    bool essential; /* PID 1, sshd or Squall itself: never a victim */
} Process;

/* False if there is no such process, or it is a zombie or a kernel thread. */
bool process_read(pid_t pid, Process *process);

/* Every process that process_read accepts: Process, by rising id. */
GArray *process_list(void);

/* A pidfd of this very process, or -1 with errno set: ESRCH if it is gone. */
int process_open(const Process *process);

/* Calls `visit` with the descriptor number and inode of each socket that the process holds, until
 * it returns false. */
typedef bool (*SocketVisitor)(void *context, int fd, ino_t inode);
void process_visit_sockets(const Process *process, SocketVisitor visit, void *context);
