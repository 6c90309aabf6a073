#include "cli/terminal/writer.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/thread.h"

/* Counted, because a thread that is stuck in write() outlives writer_close. */
struct Writer {
    int fd;
    GMutex lock;
    GCond changed;
    GString *backlog, *frame;
    bool dropping, writing, failed, closed;
};

bool write_fully(int fd, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = write(fd, text, left);
        if (written >= 0) {
            text += written;
            left -= (size_t)written;
        } else if (errno == EAGAIN) { /* another process made the descriptor non-blocking */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

static void writer_clear(void *data)
{
    Writer *writer = data;
    g_string_free(writer->backlog, true);
    g_string_free(writer->frame, true);
    g_cond_clear(&writer->changed);
    g_mutex_clear(&writer->lock);
}

static bool writer_has_text(const Writer *writer)
{
    return writer->backlog->len > 0 || writer->frame->len > 0;
}

/* Waits for the next text. NULL once the writer is closed. */
static char *writer_take(Writer *writer, bool failed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    writer->failed |= failed;
    writer->writing = false;
    g_cond_broadcast(&writer->changed);
    while (!writer->closed && !writer_has_text(writer))
        g_cond_wait(&writer->changed, &writer->lock);
    if (writer->closed)
        return NULL;

    const char *notice = writer->dropping ? "(some progress was dropped)\n" : "";
    char *text = g_strconcat(writer->backlog->str, notice, writer->frame->str, NULL);
    g_string_truncate(writer->backlog, 0);
    g_string_truncate(writer->frame, 0);
    writer->dropping = false;
    writer->writing = true;
    return text;
}

static void *writer_run(void *data)
{
    Writer *writer = data;
    bool failed = false;
    for (char *text; (text = writer_take(writer, failed)); g_free(text))
        failed = !write_fully(writer->fd, text);
    g_atomic_rc_box_release_full(writer, writer_clear);
    return NULL;
}

Writer *writer_new(int fd)
{
    Writer *writer = g_atomic_rc_box_new0(Writer);
    writer->fd = fd;
    writer->backlog = g_string_new(NULL);
    writer->frame = g_string_new(NULL);
    g_mutex_init(&writer->lock);
    g_cond_init(&writer->changed);

    /* With SIGPIPE and SIGTTOU blocked, a write cannot end or stop the process. */
    thread_start_detached(writer_run, g_atomic_rc_box_acquire(writer));
    return writer;
}

void writer_add(Writer *writer, const char *text)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    if (writer->backlog->len >= WRITER_MAX_BACKLOG)
        writer->dropping = true;
    else
        g_string_append(writer->backlog, text);
    g_cond_broadcast(&writer->changed);
}

void writer_set_frame(Writer *writer, const char *frame)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    g_string_assign(writer->frame, frame);
    g_cond_broadcast(&writer->changed);
}

bool writer_close(Writer *writer, Duration patience)
{
    int64_t deadline = g_get_monotonic_time() + patience / MICROSECOND;
    bool in_time = true;

    g_mutex_lock(&writer->lock);
    while (in_time && (writer->writing || writer_has_text(writer)))
        in_time = g_cond_wait_until(&writer->changed, &writer->lock, deadline);
    bool complete = in_time && !writer->failed;
    writer->closed = true;
    g_cond_broadcast(&writer->changed);
    g_mutex_unlock(&writer->lock);

    g_atomic_rc_box_release_full(writer, writer_clear);
    return complete;
}
