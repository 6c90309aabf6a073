#include "injector/load/crew.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "common/self.h"
#include "injector/processes/signals.h"

#define START_PATIENCE (10 * SECOND)
#define LEAVE_PATIENCE (300 * MILLISECOND)
#define KILL_PATIENCE (10 * SECOND)

bool crew_init(Crew *crew, GError **error)
{
    crew->pidfd = crew->host = -1;
    crew->board_fd = memfd_create("squall-load", MFD_CLOEXEC);
    if (crew->board_fd < 0 || ftruncate(crew->board_fd, sizeof(Board)) < 0)
        return raise_errno(error, errno, "cannot make memory to share with a load worker");
    Board *board = mmap(NULL, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, crew->board_fd, 0);
    if (board == MAP_FAILED)
        return raise_errno(error, errno, "cannot map memory to share with a load worker");
    board->agent = getpid();
    crew->board = board;
    return true;
}

/* Returns its pidfd, or -1. */
static int worker_spawn(int board, int file, pid_t *pid)
{
    const SelfLaunch launch = {
        .argv = (const char *[]){"squall", "load-worker", NULL},
        .flags = POSIX_SPAWN_SETPGROUP | SELF_FRESH_SIGNALS,
        .descriptors = {-1, -1, -1, [LOAD_BOARD_FD] = board, [LOAD_FILE_FD] = file},
        .count = file < 0 ? LOAD_FILE_FD : LOAD_FIRST_UNUSED_FD,
    };
    return self_spawn(&launch, pid);
}

/* NULL if it left when it should have. */
static GError *exit_explain(const Board *board, const siginfo_t *end)
{
    if (end->si_code != CLD_EXITED)
        return g_error_new(SQUALL_ERROR, ERROR_REFUSED, "the load worker died of SIG%s%s",
                           sigabbrev_np(end->si_status) ?: "RT",
                           end->si_status == SIGKILL ? ", perhaps from the OOM killer" : "");
    if (end->si_status != 0)
        return g_error_new(SQUALL_ERROR, ERROR_FAILED, "the load worker failed: %s",
                           *board->failure ? board->failure : "it could not start");
    if (board->lapsed && board->lapsed != board->until)
        return g_error_new(SQUALL_ERROR, ERROR_REFUSED,
                           "the load worker stopped, because its lease was renewed too late");
    return NULL;
}

static void crew_reap(Crew *crew, bool killed)
{
    siginfo_t end = {0};
    waitid(P_PIDFD, (id_t)crew->pidfd, &end, WEXITED);
    fd_clear(&crew->pidfd);
    bool slain = end.si_code == CLD_KILLED && end.si_status == SIGKILL;
    if (crew->loss || (slain && killed))
        return;
    if (slain && crew->host >= 0 && pidfd_ends_within(crew->host, LEAVE_PATIENCE))
        crew->evicted = true;
    else
        crew->loss = exit_explain(crew->board, &end);
}

bool crew_check(Crew *crew, GError **error)
{
    if (crew->pidfd >= 0 && pidfd_ends_within(crew->pidfd, 0))
        crew_reap(crew, false);
    const GError *loss = crew->loss;
    if (loss)
        g_propagate_error(error, g_error_copy(loss));
    return !loss;
}

bool crew_start(Crew *crew, int file, GError **error)
{
    crew->board->shift = SHIFT_STARTING;
    crew->pidfd = worker_spawn(crew->board_fd, file, &crew->pid);
    if (crew->pidfd < 0)
        return raise_errno(error, errno, "cannot start a load worker");
    Instant deadline = clock_now() + START_PATIENCE;
    while (crew->board->shift == SHIFT_STARTING && !pidfd_ends_within(crew->pidfd, MILLISECOND))
        if (clock_now() > deadline)
            return raise_error(error, ERROR_FAILED, "the load worker did not start in time");
    return crew_check(crew, error);
}

/* It is asked first, so that a death by another hand can be told from this one. */
bool crew_dismiss(Crew *crew, GError **error)
{
    if (crew->pidfd < 0)
        return true;
    crew->board->shift = SHIFT_DISMISSED;
    bool killed = !pidfd_ends_within(crew->pidfd, LEAVE_PATIENCE);
    if (killed)
        pidfd_send_signal(crew->pidfd, SIGKILL, NULL, 0);
    if (!pidfd_ends_within(crew->pidfd, KILL_PATIENCE))
        return raise_error(error, ERROR_FAILED,
                           "the load worker, PID %d, is killed but still waits in the kernel",
                           crew->pid);
    crew_reap(crew, killed);
    return true;
}

void crew_clear(Crew *crew)
{
    if (crew->board)
        munmap(crew->board, sizeof(Board));
    fd_clear(&crew->board_fd);
    fd_clear(&crew->pidfd);
    fd_clear(&crew->host);
    if (crew->loss)
        g_error_free(crew->loss);
}
