#include "controller/fleet/carriers/courier.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/program.h"
#include "common/text.h"

#define TAIL_BYTES 512
#define QUOTED_LINES 3
#define PIPE_BYTES 65536

struct Courier {
    const char *name;
    pid_t pid;
    int pidfd; /* -1 once it is reaped */
    siginfo_t end;
    int tether[2];
    int complaints;
    GString *tail; /* of its stderr */
    Event *exited, *complained;
    CourierExited on_exit;
    void *context;
};

static void tail_add(GString *tail, const char *text, size_t length)
{
    size_t kept = MIN(length, TAIL_BYTES);
    g_string_append_len(tail, text + length - kept, (gssize)kept);
    if (tail->len > TAIL_BYTES)
        g_string_erase(tail, 0, (gssize)tail->len - TAIL_BYTES);
}

static void courier_listen(Courier *courier)
{
    char chunk[PIPE_BYTES];
    ssize_t length = read(courier->complaints, chunk, sizeof chunk);
    if (length == 0)
        event_del(courier->complained);
    if (length > 0)
        tail_add(courier->tail, chunk, length);
}

void courier_overhear(Courier *courier, const char *line, size_t length)
{
    tail_add(courier->tail, line, length);
    tail_add(courier->tail, "\n", 1);
}

void courier_forget(Courier *courier)
{
    courier_listen(courier);
    g_string_truncate(courier->tail, 0);
}

static void courier_on_complaint(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                                 void *courier)
{
    courier_listen(courier);
}

/* Letting the tether go kills what is left of its group, which could keep the stream open. */
static void courier_release(Courier *courier)
{
    if (courier->pidfd >= 0)
        waitid(P_PIDFD, courier->pidfd, &courier->end, WEXITED | WNOHANG);
    g_clear_pointer(&courier->exited, event_free);
    fd_clear(&courier->pidfd);
    fd_clear(&courier->tether[0]);
    fd_clear(&courier->tether[1]);
}

static void courier_on_exit(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                            void *data)
{
    Courier *courier = data;
    courier_release(courier);
    courier->on_exit(courier->context);
}

G_GNUC_NORETURN static void courier_main(const Courier *courier, const char *path,
                                         char *const *argv, int stream, int complaints)
{
    if (setsid() >= 0 && tether_tie(courier->tether) && dup2(stream, STDIN_FILENO) >= 0 &&
        dup2(stream, STDOUT_FILENO) >= 0 && dup2(complaints, STDERR_FILENO) >= 0)
        execv(path, argv);
    const char *cause = strerrordesc_np(errno);
    G_GNUC_UNUSED ssize_t written = write(complaints, cause, strlen(cause));
    _exit(EXIT_CANNOT_RUN);
}

/* Returns the stream, or -1 with errno set. */
static int courier_fork(Courier *courier, const char *path, char *const *argv)
{
    int ends[2];
    if (pipe2(courier->tether, O_CLOEXEC) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    courier->complaints = ends[0];
    auto_fd complaints = ends[1];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    auto_fd ours = ends[0];
    auto_fd theirs = ends[1];
    courier->pid = program_fork();
    if (courier->pid == 0)
        courier_main(courier, path, argv, theirs, complaints);
    /* This leaves a descriptor free for the next line. */
    fd_clear(&theirs);
    courier->pidfd = courier->pid < 0 ? -1 : pidfd_open(courier->pid, 0);
    return courier->pidfd < 0 ? -1 : g_steal_fd(&ours);
}

Courier *courier_start(Loop *loop, char *const *argv, int *stream, CourierExited on_exit,
                       void *context, GError **error)
{
    g_autofree char *path = program_find(argv[0], error);
    if (!path)
        return NULL;
    Courier *courier = g_new(Courier, 1);
    *courier = (Courier){.name = argv[0],
                         .pidfd = -1,
                         .tether = {-1, -1},
                         .complaints = -1,
                         .tail = g_string_new(NULL),
                         .on_exit = on_exit,
                         .context = context};
    int fd = courier_fork(courier, path, argv);
    if (fd < 0) {
        error_set_errno(error, errno, "cannot start %s", argv[0]);
        courier_free(courier);
        return NULL;
    }
    *stream = fd;
    evutil_make_socket_nonblocking(courier->complaints);
    courier->exited = event_new(loop, courier->pidfd, EV_READ, courier_on_exit, courier);
    courier->complained =
        event_new(loop, courier->complaints, EV_READ | EV_PERSIST, courier_on_complaint, courier);
    event_add(courier->exited, NULL);
    event_add(courier->complained, NULL);
    return courier;
}

bool courier_has_exited(const Courier *courier)
{
    return courier->pidfd < 0;
}

void courier_await(Courier *courier, Instant deadline)
{
    struct pollfd watched = {.fd = courier->pidfd, .events = POLLIN};
    if (courier->pidfd >= 0 &&
        TEMP_FAILURE_RETRY(poll(&watched, 1, (int)(MAX(deadline - clock_now(), 0) / MILLISECOND))) >
            0)
        courier_release(courier);
}

/* Until the leader is reaped, its id names this group and no other. */
void courier_kill(const Courier *courier)
{
    if (courier_has_exited(courier))
        return;
    pidfd_send_signal(courier->pidfd, SIGKILL, NULL, 0);
    kill(-courier->pid, SIGKILL);
}

/* ssh often gives the cause a line or two before its last. */
static char *tail_quote(const GString *tail)
{
    g_auto(GStrv) lines = g_strsplit_set(tail->str, "\r\n", -1);
    g_autoptr(GPtrArray) said = g_ptr_array_new();
    for (char **line = lines; *line; line++)
        if (*g_strstrip(*line))
            g_ptr_array_add(said, *line);
    g_autoptr(GString) quote = g_string_new(NULL);
    for (unsigned i = said->len - MIN(said->len, QUOTED_LINES); i < said->len; i++)
        text_join(quote, " / ", said->pdata[i]);
    return g_strdup(quote->str);
}

char *courier_explain(Courier *courier, const char *reason)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const siginfo_t *end = &courier->end;
    if (!end->si_pid)
        g_string_append(text, reason);
    else if (end->si_code == CLD_EXITED)
        g_string_printf(text, "%s exited with status %d", courier->name, end->si_status);
    else
        g_string_printf(text, "%s was killed by signal %d", courier->name, end->si_status);
    courier_listen(courier);
    g_autofree char *quote = tail_quote(courier->tail);
    if (*quote)
        text_join(text, ": ", quote);
    return text_printable(text->str, -1);
}

void courier_free(Courier *courier)
{
    courier_kill(courier);
    courier_release(courier);
    g_clear_pointer(&courier->complained, event_free);
    fd_clear(&courier->complaints);
    g_string_free(courier->tail, TRUE);
    g_free(courier);
}
