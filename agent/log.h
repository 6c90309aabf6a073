/* Lines for stderr, written by a thread of their own, so that a full pipe holds nothing up. */
#pragma once

#include <glib.h>

typedef struct Log Log;

Log *log_new(void);

/* Drops the line if `log` is NULL or too many are waiting. */
void log_line(Log *log, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Waits only a moment for the last lines. */
void log_free(Log *log);
