/* The work of disk.load: going round and round a scratch file, past the page cache. */
#include <fcntl.h>

#include "common/cleanup.h"
#include "injector/load/space.h"
#include "injector/load/worker.h"

#define DIRECT_ALIGNMENT 4096

/* A slow spell is made up for, but not from further back than this. */
#define MEMORY_OF_DEBT (200 * MILLISECOND)

typedef struct {
    Board *board;
    uint64_t *buffer;
    bool direct;
    int64_t length, allowed; /* of the file, in whole blocks */
    int64_t offset;
    uint64_t turn;
    Instant surveyed;
} Churn;

static bool churn_survey(Churn *churn, GError **error)
{
    Board *board = churn->board;
    if (churn->length >= churn->allowed && clock_now() < churn->surveyed + 2 * LOAD_TICK)
        return true;
    Space space;
    if (!space_of_disk(LOAD_FILE_FD, board->memory_cgroup, &board->floors, &space, error))
        return false;
    churn->surveyed = clock_now();
    int64_t wanted = (int64_t)ramp_at(board->order.size.value, board->progress);
    int64_t allowed = CLAMP(churn->length + space.room, 0, wanted);
    if (allowed < wanted)
        board->bounds |= space.bound;
    churn->allowed = allowed / board->order.block * board->order.block;
    churn->length = MIN(churn->length, churn->allowed);
    board->held = churn->length;
    return lseek(LOAD_FILE_FD, 0, SEEK_END) <= churn->length ||
           ftruncate(LOAD_FILE_FD, churn->length) == 0 ||
           raise_errno(error, errno, "cannot shorten its file");
}

/* The bytes moved, or -1. */
static ssize_t churn_transfer(Churn *churn, bool reading, int64_t offset)
{
    size_t block = (size_t)churn->board->order.block;
    churn->buffer[0] = churn->turn;
    ssize_t moved = reading ? pread(LOAD_FILE_FD, churn->buffer, block, offset)
                            : pwrite(LOAD_FILE_FD, churn->buffer, block, offset);
    if (moved < 0 || churn->direct)
        return moved;
    if (fdatasync(LOAD_FILE_FD) < 0)
        return -1;
    posix_fadvise(LOAD_FILE_FD, offset, moved, POSIX_FADV_DONTNEED);
    return moved;
}

/* Moves one block. The file has to be written before there is anything to read. */
static bool churn_step(Churn *churn, GError **error)
{
    Board *board = churn->board;
    int64_t block = board->order.block;
    bool growing = churn->length < churn->allowed, odd = churn->turn++ % 2;
    bool reading = board->order.mode == ACCESS_BOTH ? odd && churn->length > 0
                                                    : board->order.mode == ACCESS_READ && !growing;
    int64_t offset = churn->length;
    if (reading || !growing)
        offset = churn->offset = (churn->offset + block) % churn->length;
    ssize_t moved = churn_transfer(churn, reading, offset);
    if (moved < 0 && errno != ENOSPC && errno != EDQUOT)
        return raise_errno(error, errno, "cannot %s its file", reading ? "read" : "write");
    if (moved < block) {
        board->bounds |= BOUND_DISK;
        sleep_until(clock_now() + LOAD_TICK);
        return true;
    }
    churn->length = MAX(churn->length, offset + block);
    board->done += moved;
    board->read += reading ? moved : 0;
    return true;
}

static bool churn_loop(Churn *churn, GError **error)
{
    Board *board = churn->board;
    double block = (double)board->order.block, debt = 0;
    bool paced = MAX(board->order.rate.from, board->order.rate.to) > 0;
    for (Instant start = clock_now(); board_holds(board);) {
        bool idle = board->idle;
        if (!churn_survey(churn, error))
            return false;
        bool due = !idle && churn->allowed > 0 && (!paced || debt > 0);
        if (!due)
            sleep_until(start + LOAD_TICK);
        else if (!churn_step(churn, error))
            return false;

        Duration elapsed = clock_now() - start;
        double rate = idle ? 0 : ramp_at(board->order.rate, board->progress);
        double asked = rate * (double)elapsed / SECOND;
        start += elapsed;
        debt = MIN(debt + asked - (due ? block : 0), rate * MEMORY_OF_DEBT / SECOND);
        board->asked += (int64_t)asked;
        board->active += idle ? 0 : elapsed;
    }
    return true;
}

bool churn_run(Board *board, GError **error)
{
    size_t words = (size_t)board->order.block / sizeof(uint64_t);
    Churn churn = {
        .board = board,
        .buffer = g_aligned_alloc(words, sizeof(uint64_t), DIRECT_ALIGNMENT),
        .direct = fcntl(LOAD_FILE_FD, F_SETFL, O_DIRECT) == 0,
    };
    /* A file system that compresses would make light of anything more regular. */
    for (size_t i = 0; i < words; i++)
        churn.buffer[i] = (uint64_t)g_random_int() << 32 | g_random_int();
    bool worked = churn_loop(&churn, error);
    g_aligned_free(churn.buffer);
    return worked;
}
