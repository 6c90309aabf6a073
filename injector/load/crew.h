/* The agent's hold on a load worker: a board, and at most one process at a time. */
#pragma once

#include "injector/load/board.h"

typedef struct {
    Board *board;
    int board_fd;
    pid_t pid;
    int pidfd;           /* -1 while there is no worker */
    int host;            /* a pidfd of the process that it works beside, or -1 */
    atomic_bool evicted; /* a worker has been killed together with its host, which is no loss */

    /* Why a worker ended before its time. Set once, and safe to read from any thread. */
    GError *_Atomic loss;
} Crew;

/* Makes the board. Call crew_clear afterwards, also on failure. */
bool crew_init(Crew *crew, GError **error);

/* Starts a worker, which does nothing until the board says SHIFT_WORKING. It gets a copy of `file`,
 * unless that is -1. The kernel kills it when the calling thread ends. */
bool crew_start(Crew *crew, int file, GError **error);

/* False if a worker has been lost, now or earlier. */
bool crew_check(Crew *crew, GError **error);

/* Ends the worker, if there is one, and waits for it. Fails if it cannot be ended. */
bool crew_dismiss(Crew *crew, GError **error);

void crew_clear(Crew *crew);
