#include "controller/local/prompt.h"

#include <fcntl.h>
#include <termios.h>

struct Prompt {
    Loop *loop;
    void (*on_answer)(void *context, bool yes);
    void *context;
    int fd; /* the terminal, opened anew so that it alone does not block */
    Event *readable;
};

/* To read in the background would stop the process, and so abort its run. */
static bool terminal_is_ours(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static void prompt_on_readable(evutil_socket_t fd, short events G_GNUC_UNUSED, void *data)
{
    Prompt *prompt = data;
    char line[256] = {0};
    ssize_t length = terminal_is_ours() ? read(fd, line, sizeof line - 1) : 0;
    if (length == 0 || (length < 0 && errno != EAGAIN))
        event_del(prompt->readable);
    g_autofree char *word = g_ascii_strdown(g_strstrip(line), -1);
    bool yes = g_str_equal(word, "y") || g_str_equal(word, "yes");
    if (yes || g_str_equal(word, "n") || g_str_equal(word, "no"))
        prompt->on_answer(prompt->context, yes);
}

Prompt *prompt_new(Loop *loop, void (*on_answer)(void *context, bool yes), void *context)
{
    Prompt prompt = {loop, on_answer, context, .fd = -1};
    return g_memdup2(&prompt, sizeof prompt);
}

bool prompt_listen(Prompt *prompt, bool listening)
{
    g_clear_pointer(&prompt->readable, event_free);
    fd_clear(&prompt->fd);
    if (listening && terminal_is_ours())
        prompt->fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (prompt->fd < 0)
        return false;
    tcflush(prompt->fd, TCIFLUSH);
    prompt->readable =
        event_new(prompt->loop, prompt->fd, EV_READ | EV_PERSIST, prompt_on_readable, prompt);
    return event_add(prompt->readable, NULL) == 0;
}

void prompt_free(Prompt *prompt)
{
    prompt_listen(prompt, false);
    g_free(prompt);
}
