/* The work of memory.load and disk.fill: holding an amount, which follows the free space. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "injector/load/space.h"
#include "injector/load/worker.h"

/* The most that is taken without another look at the floors and the lease. */
#define MEMORY_STEP (INT64_C(16) << 20)
#define DISK_STEP (INT64_C(256) << 20)
#define STAT_BLOCK 512

typedef struct {
    Board *board;
    int64_t page, length;
    char *memory;
} Hoard;

static bool memory_resize(Hoard *hoard, int64_t length, GError **error)
{
    /* A page more than is used, since a mapping cannot be empty. */
    size_t size = (size_t)(length + hoard->page);
    char *memory =
        hoard->memory
            ? mremap(hoard->memory, (size_t)(hoard->length + hoard->page), size, MREMAP_MAYMOVE)
            : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return raise_errno(error, errno, "cannot take more memory");
    /* Pages that were all alike could be merged, or dropped for being zero. */
    for (int64_t at = hoard->length; at < length; at += hoard->page)
        *(volatile int64_t *)(void *)(memory + at) = at + 1;
    hoard->memory = memory;
    hoard->length = length;
    return true;
}

static int64_t memory_resident(const Hoard *hoard)
{
    g_autofree char *text = NULL;
    g_auto(GStrv) pages =
        g_strsplit(g_file_get_contents("/proc/self/statm", &text, NULL, NULL) ? text : "", " ", 4);
    if (g_strv_length(pages) < 3)
        return 0;
    /* Resident, less those of files. */
    return (g_ascii_strtoll(pages[1], NULL, 10) - g_ascii_strtoll(pages[2], NULL, 10)) *
           hoard->page;
}

/* A file system needs blocks of its own to record the file's, so the last few come by halves. */
static bool file_resize(Hoard *hoard, int64_t length, GError **error)
{
    int64_t pages = (length - hoard->length) / hoard->page;
    for (; pages > 0; pages /= 2) {
        int failure = posix_fallocate(LOAD_FILE_FD, hoard->length, pages * hoard->page);
        if (!failure) {
            hoard->length += pages * hoard->page;
            return true;
        }
        if (failure != ENOSPC && failure != EDQUOT && failure != EINTR)
            return raise_errno(error, failure, "cannot extend its file");
    }
    hoard->length = MIN(length, hoard->length);
    return ftruncate(LOAD_FILE_FD, hoard->length) == 0 ||
           raise_errno(error, errno, "cannot shorten its file");
}

/* What the kernel says that it holds. */
static int64_t hoard_measure(const Hoard *hoard)
{
    struct stat status;
    if (hoard->board->job == JOB_MEMORY)
        return memory_resident(hoard);
    return fstat(LOAD_FILE_FD, &status) == 0 ? status.st_blocks * STAT_BLOCK : 0;
}

static bool hoard_adjust(Hoard *hoard, GError **error)
{
    Board *board = hoard->board;
    bool memory = board->job == JOB_MEMORY;
    Space space;
    if (memory ? !space_of_memory(board->memory_cgroup, board->floors.memory, &space, error)
               : !space_of_disk(LOAD_FILE_FD, board->memory_cgroup, &board->floors, &space, error))
        return false;
    int64_t wanted =
        board->idle ? 0 : space_wanted(&space, board->order.size, board->progress, hoard->length);
    int64_t allowed = CLAMP(hoard->length + space.room, 0, space.total);
    int64_t reach = hoard->length + (space.in_memory ? MEMORY_STEP : DISK_STEP);
    if (allowed < wanted && allowed <= reach)
        board->bounds |= space.bound;
    board->asked = MAX(board->asked, wanted);
    int64_t length = MIN(wanted, allowed);
    length = MIN(length, reach) / hoard->page * hoard->page;
    if (length == hoard->length)
        return true;
    return memory ? memory_resize(hoard, length, error) : file_resize(hoard, length, error);
}

bool hoard_run(Board *board, GError **error)
{
    Hoard hoard = {.board = board, .page = sysconf(_SC_PAGESIZE)};
    int64_t own = hoard_measure(&hoard);
    while (board_holds(board)) {
        int64_t before = hoard.length;
        if (!hoard_adjust(&hoard, error))
            return false;
        int64_t measured = hoard_measure(&hoard) - own;
        board->held = CLAMP(measured, 0, hoard.length);
        board->done = MAX(board->done, board->held);
        if (hoard.length - before >= MEMORY_STEP)
            continue;
        board->risen = true;
        sleep_until(clock_now() + 2 * LOAD_TICK);
    }
    return true;
}
