#include "injector/load/worker.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "injector/targets/process.h"

#define EXIT_USAGE 2

bool board_holds(Board *board)
{
    Instant until = board->until;
    if (until && clock_now() >= until)
        board->lapsed = until;
    return !board->lapsed && !board->ended && board->shift != SHIFT_DISMISSED;
}

void sleep_until(Instant when)
{
    struct timespec moment = {when / SECOND, when % SECOND};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &moment, NULL);
}

static Board *board_attach(void)
{
    struct stat status;
    if (fcntl(LOAD_BOARD_FD, F_GET_SEALS) < 0 || fstat(LOAD_BOARD_FD, &status) < 0 ||
        status.st_size != sizeof(Board))
        return NULL;
    Board *board = mmap(NULL, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, LOAD_BOARD_FD, 0);
    close(LOAD_BOARD_FD);
    /* The parent is checked afterwards, since it may have died before the signal was asked for. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return board != MAP_FAILED && board->agent == getppid() ? board : NULL;
}

/* Gives up whatever favour the agent has with the scheduler and the OOM killer. */
static bool worker_humble(GError **error)
{
    static const char first_choice[] = "1000";
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, 0);
    auto_fd score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    return (score >= 0 && write(score, first_choice, strlen(first_choice)) > 0) ||
           raise_errno(error, errno, "cannot become the OOM killer's first choice");
}

static bool worker_run(Board *board, GError **error)
{
    prctl(PR_SET_NAME, LOAD_WORKER_NAME);
    /* A service manager sends its signals to the whole cgroup. The worker leaves with the target.
     */
    static const int ignored[] = {SIGXFSZ, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
    if (!worker_humble(error))
        return false;
    atomic_compare_exchange_strong(&board->shift, &(Shift){SHIFT_STARTING}, SHIFT_READY);
    while (board->shift != SHIFT_WORKING || !board->until) {
        if (!board_holds(board))
            return true;
        sleep_until(clock_now() + LOAD_TICK);
    }
    if (board->job == JOB_CPU)
        return burn_run(board, error);
    return board->job == JOB_DISK_LOAD ? churn_run(board, error) : hoard_run(board, error);
}

int load_worker_main(void)
{
    Board *board = board_attach();
    if (!board) {
        g_printerr("squall: only an agent can start a load worker\n");
        return EXIT_USAGE;
    }
    g_autoptr(GError) error = NULL;
    if (worker_run(board, &error))
        return EXIT_SUCCESS;
    g_strlcpy(board->failure, error->message, sizeof board->failure);
    return EXIT_FAILURE;
}
