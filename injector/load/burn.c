/* The work of cpu.load: a thread for each core, steered by the CPU time that it has had. */
#include <math.h>
#include <sched.h>

#include "common/cleanup.h"
#include "injector/load/worker.h"

/* Time that other processes took is made up for, but not from further back than this. */
#define MEMORY_OF_DEBT (500 * MILLISECOND)

typedef struct {
    Board *board;
    Ramp cores;
    int index;
    int core; /* to stay on, or -1 */
    GThread *thread;
} Burner;

static Duration thread_time(void)
{
    struct timespec spent;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return spent.tv_sec * SECOND + spent.tv_nsec;
}

/* From 0 to 1: a ramp of `cores` brings each thread in gradually. */
static double burner_part(const Burner *burner)
{
    double part = ramp_at(burner->cores, burner->board->progress) - burner->index;
    return burner->board->idle ? 0 : CLAMP(part, 0, 1);
}

static void burner_pin(const Burner *burner)
{
    if (burner->core < 0)
        return;
    cpu_set_t only = {0};
    CPU_SET(burner->core, &only);
    sched_setaffinity(0, sizeof only, &only);
}

static void *burner_run(void *data)
{
    const Burner *burner = data;
    Board *board = burner->board;
    burner_pin(burner);
    Duration debt = 0, spent = thread_time();
    for (Instant start = clock_now(); board_holds(board);) {
        double part = burner_part(burner);
        double level = part * ramp_at(board->order.load, board->progress);
        Duration due = level > 0 ? debt + (Duration)(level * LOAD_TICK) : 0;
        for (Instant end = start + MIN(due, LOAD_TICK); clock_now() < end;)
            continue;
        if (due < LOAD_TICK)
            sleep_until(start + LOAD_TICK);

        Duration elapsed = clock_now() - start, used = thread_time() - spent;
        Duration asked = (Duration)(level * (double)elapsed);
        start += elapsed;
        spent += used;
        debt = level > 0 ? MIN(debt + asked - used, (Duration)(level * MEMORY_OF_DEBT)) : 0;
        board->asked += asked;
        board->done += level > 0 ? used : 0;
        board->active += (Duration)(part * (double)elapsed);
    }
    return NULL;
}

static int core_after(const cpu_set_t *allowed, int core)
{
    while (++core < CPU_SETSIZE)
        if (CPU_ISSET(core, allowed))
            return core;
    return -1;
}

bool burn_run(Board *board, GError **error)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return raise_errno(error, errno, "cannot tell which cores it may use");
    int available = CPU_COUNT(&allowed);
    Ramp cores = board->order.cores.to > 0 ? board->order.cores : (Ramp){available, available};
    int count = (int)ceil(MAX(cores.from, cores.to));
    g_autofree Burner *burners = g_new0(Burner, count);
    int started = 0;
    for (int core = -1; started < count; started++) {
        /* With cores to spare, the scheduler knows best which to use. */
        core = count == available ? core_after(&allowed, core) : -1;
        Burner *burner = &burners[started];
        *burner = (Burner){board, cores, started, core, NULL};
        burner->thread = g_thread_try_new(NULL, burner_run, burner, error);
        if (!burner->thread) {
            board->shift = SHIFT_DISMISSED;
            break;
        }
    }
    board->threads = (unsigned)started;
    for (int i = 0; i < started; i++)
        g_thread_join(burners[i].thread);
    return started == count;
}
