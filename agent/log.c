#include "agent/log.h"

#include <unistd.h>

#include "common/format.h"
#include "common/text.h"
#include "common/thread.h"

#define MAX_WAITING 256
#define LINE_CHARACTERS 1000
#define FLUSH_MICROSECONDS 200000

struct Log {
    GAsyncQueue *lines; /* char *, and at last the log itself */
    GAsyncQueue *ended;
};

static void log_clear(void *data)
{
    Log *log = data;
    g_async_queue_unref(log->lines);
    g_async_queue_unref(log->ended);
}

static void *log_write_lines(void *data)
{
    Log *log = data;
    for (void *line; (line = g_async_queue_pop(log->lines)) != log; g_free(line)) {
        /* Not through stdio, whose lock a blocked write would hold at exit. */
        G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, line, strlen(line));
    }
    g_async_queue_push(log->ended, log);
    g_atomic_rc_box_release_full(log, log_clear);
    return NULL;
}

Log *log_new(void)
{
    Log *log = g_atomic_rc_box_new(Log);
    *log = (Log){g_async_queue_new(), g_async_queue_new()};
    thread_start_detached(log_write_lines, g_atomic_rc_box_acquire(log));
    return log;
}

void log_line(Log *log, const char *format, ...)
{
    if (!log || g_async_queue_length(log->lines) >= MAX_WAITING)
        return;
    g_autofree char *text = TEXT_OF(format);
    g_autofree char *line = text_abridge(text, LINE_CHARACTERS);
    g_async_queue_push(log->lines, g_strconcat("squall agent: ", line, "\n", NULL));
}

void log_free(Log *log)
{
    if (!log)
        return;
    g_async_queue_push(log->lines, log);
    g_async_queue_timeout_pop(log->ended, FLUSH_MICROSECONDS);
    g_atomic_rc_box_release_full(log, log_clear);
}
