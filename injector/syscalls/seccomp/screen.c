#include "injector/syscalls/seccomp/screen.h"

#include <fcntl.h>

#include "injector/targets/process.h"
#include "injector/targets/status.h"

/* Each holds a descriptor. */
#define MOST_REMEMBERED 256

typedef struct {
    char text[32];
} Name;

typedef struct {
    int comm; /* an exec shows in it, and it cannot be read once the thread has gone */
    Name name;
    pid_t process;
    bool spared;
} Caller;

struct Screen {
    json_t *names;
    GHashTable *known; /* Caller, by its thread's id */
};

static void caller_free(void *caller)
{
    fd_clear(&((Caller *)caller)->comm);
    g_free(caller);
}

Screen *screen_new(json_t *names)
{
    Screen *screen = g_new(Screen, 1);
    *screen = (Screen){json_incref(names), g_hash_table_new_full(NULL, NULL, NULL, caller_free)};
    return screen;
}

static bool caller_read_name(const Caller *caller, Name *name)
{
    *name = (Name){0};
    return pread(caller->comm, name->text, sizeof name->text - 1, 0) > 0;
}

static bool screen_spares_by_name(const Screen *screen, pid_t pid)
{
    for (size_t index = 0; index < json_array_size(screen->names); index++)
        if (pid_is_named(pid, json_string_value(json_array_get(screen->names, index))))
            return true;
    Process process;
    return process_read(pid, &process) && process.essential;
}

static const Caller *screen_meet(Screen *screen, pid_t thread)
{
    if (g_hash_table_size(screen->known) == MOST_REMEMBERED)
        g_hash_table_remove_all(screen->known);
    g_autofree char *path = g_strdup_printf("/proc/%d/comm", thread);
    Caller *caller = g_new(Caller, 1);
    *caller = (Caller){open(path, O_RDONLY | O_CLOEXEC), .process = thread_status(thread).process};
    caller_read_name(caller, &caller->name);
    caller->spared = screen_spares_by_name(screen, caller->process);
    g_hash_table_insert(screen->known, GINT_TO_POINTER(thread), caller);
    return caller;
}

bool screen_spares(Screen *screen, const Gauge *gauge, pid_t thread)
{
    const Caller *caller = g_hash_table_lookup(screen->known, GINT_TO_POINTER(thread));
    Name name;
    if (!caller || !caller_read_name(caller, &name) || !g_str_equal(name.text, caller->name.text))
        caller = screen_meet(screen, thread);
    return caller->spared || gauge->protected[caller->process];
}
