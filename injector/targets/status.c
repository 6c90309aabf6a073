#include "injector/targets/status.h"

#include "injector/targets/process.h"

/* What follows the key, or nothing. The kernel escapes a line break in the thread's name. */
static const char *status_field(const GString *text, const char *key)
{
    const char *line = text ? strstr(text->str, key) : NULL;
    return line ? line + strlen(key) : "";
}

static int status_number(const GString *text, const char *key)
{
    return (int)g_ascii_strtoll(status_field(text, key), NULL, 10);
}

static uint64_t status_signals(const GString *text, const char *key)
{
    return g_ascii_strtoull(status_field(text, key), NULL, 16);
}

ThreadStatus thread_status(pid_t thread)
{
    g_autoptr(GString) text = pid_read_file(thread, "status");
    return (ThreadStatus){
        .state = *status_field(text, "\nState:\t"),
        .process = status_number(text, "\nTgid:"),
        .parent = status_number(text, "\nPPid:"),
        .tracer = status_number(text, "\nTracerPid:"),
        .threads = status_number(text, "\nThreads:"),
        .pending = status_signals(text, "\nSigPnd:") | status_signals(text, "\nShdPnd:"),
        .blocked = status_signals(text, "\nSigBlk:"),
        .ignored = status_signals(text, "\nSigIgn:"),
        .caught = status_signals(text, "\nSigCgt:"),
    };
}
