/* Progress output that can neither block nor kill its caller, whatever the descriptor does. A
 * thread does the writing, so the descriptor, which other processes share, keeps its flags. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/clock.h"

#define WRITER_MAX_BACKLOG ((size_t)64 * 1024)

typedef struct Writer Writer;

/* Borrows `fd` for the life of the process. */
Writer *writer_new(int fd);

/* Queues text, in order. Once the backlog is full it is dropped, and a later line says so. */
void writer_add(Writer *writer, const char *text);

/* Queues text that is written after all other text, and replaces any such that is still waiting. */
void writer_set_frame(Writer *writer, const char *frame);

/* Frees the writer once all is written, or gives up after `patience`. True if nothing failed or was
 * still waiting. */
bool writer_close(Writer *writer, Duration patience);

/* Writes all of `text` on this thread, however long that takes. False, with errno, on failure. */
bool write_fully(int fd, const char *text);
