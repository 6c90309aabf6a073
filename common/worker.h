/* A thread that makes blocking calls for a loop, one at a time. */
#pragma once

#include "common/error.h"
#include "common/loop.h"

typedef struct Worker Worker;

/* `work` runs on the worker, and then `done` on the loop. Either may be NULL. `error` is borrowed,
 * and is what `work` set, if anything. */
typedef void (*Work)(void *context, GError **error);
typedef void (*WorkDone)(void *context, const GError *error);

Worker *worker_new(Loop *loop, GError **error);

/* Jobs run, and are reported done, in the order of these calls. */
void worker_submit(Worker *worker, Work work, WorkDone done, void *context);

/* For a job that gives way to all that worker_submit has queued. */
void worker_submit_spare(Worker *worker, Work work, WorkDone done, void *context);

/* For a job that lets others pass until `ready`, which is asked on the loop, now and then until it
 * is true. Jobs that are found ready together keep their order. */
typedef bool (*WorkReady)(void *context);
void worker_submit_when(Worker *worker, WorkReady ready, Work work, WorkDone done, void *context);

/* Whether every job has been reported done. */
bool worker_is_idle(const Worker *worker);

/* Only when it is idle. */
void worker_free(Worker *worker);
