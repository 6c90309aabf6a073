#include "controller/local/held_child.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "controller/local/caller.h"
#include "injector/kinds.h"

/* All that the child needs, found before the fork, since other threads may hold locks. */
typedef struct {
    const Caller *caller;
    bool quiet;
    GBytes *filter;
    int keeper, keeper_end; /* with a filter: the child's end of a socket, and the keeper's */
    pid_t parent;
} Program;

static bool enter_held(const void *context, int release)
{
    const Program *program = context;
    /* A process that is called squall is never a fault's victim. */
    prctl(PR_SET_NAME, "held-command");
    if (program->filter)
        close(program->keeper_end);
    if (program->quiet && !streams_quieten())
        return false;
    char released = 0;
    if (TEMP_FAILURE_RETRY(read(release, &released, 1)) != 1)
        _exit(EXIT_CANNOT_RUN);
    /* Only root may load a filter and still let set-uid programs work. */
    if (program->filter && !filter_enter(program->filter, program->keeper))
        return false;
    /* A change of user clears the parent-death signal, so that comes second. */
    if (!caller_become(program->caller) || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
        return false;
    if (getppid() != program->parent)
        _exit(EXIT_CANNOT_RUN);
    return true;
}

Child *child_hold(Loop *loop, char *const *argv, bool quiet, GBytes *filter, ChildExited on_exit,
                  void *context, GError **error)
{
    g_auto(Caller) caller = {0};
    if (!caller_find(&caller, error))
        return NULL;
    int ends[2] = {-1, -1};
    if (filter && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(error, errno, "cannot start %s", argv[0]);
        return NULL;
    }
    auto_fd keeper_end = ends[0];
    /* Only the child keeps this end, so that its exec shows as a hang-up. */
    auto_fd keeper = ends[1];
    const Program program = {&caller, quiet, filter, keeper, keeper_end, getpid()};
    const Gate gate = {enter_held, &program, caller.environment, &keeper_end};
    return child_start_gated(loop, argv, &gate, on_exit, context, error);
}
