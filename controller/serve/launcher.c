#include "controller/serve/launcher.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/members.h"
#include "common/program.h"
#include "common/protocol.h"
#include "controller/run.h"

#define FILES_FD 3
#define CAUSE_FD 4
#define ENDED_KEPT 100

struct Launcher {
    Loop *loop;
    const Reach *reach;
    Reach near;        /* for an experiment without `hosts`, which an inventory would refuse */
    GPtrArray *flying; /* Flight */
    GPtrArray *ended;  /* json_t: dossiers, the oldest first */
};

typedef struct {
    Launcher *launcher;
    const Reach *reach;
    json_t *dossier;
    Instant started;
    int pidfd;
    int output; /* a file in memory, which unlike a pipe needs no reader */
    int cause;  /* another, for why it is signalled */
    bool signalled;
    Event *exited;
    RunEnded on_ended;
    void *context;
} Flight;

static void flight_free(Flight *flight)
{
    g_clear_pointer(&flight->exited, event_free);
    fd_clear(&flight->pidfd);
    fd_clear(&flight->output);
    fd_clear(&flight->cause);
    json_decref(flight->dossier);
    g_free(flight);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flight, flight_free)

static void dossier_release(void *dossier)
{
    json_decref(dossier);
}

Launcher *launcher_new(Loop *loop, const Reach *reach)
{
    Launcher *launcher = g_new(Launcher, 1);
    *launcher = (Launcher){loop,
                           reach,
                           {reach->policy, .fleet = reach->fleet},
                           g_ptr_array_new_with_free_func((GDestroyNotify)flight_free),
                           g_ptr_array_new_with_free_func(dossier_release)};
    return launcher;
}

static Flight *launcher_find(const Launcher *launcher, const char *key, const char *value)
{
    PTR_ARRAY_FOREACH (Flight, flight, launcher->flying)
        if (g_str_equal(message_text(flight->dossier, key), value))
            return flight;
    return NULL;
}

static void flight_note_elapsed(const Flight *flight)
{
    json_object_set_new(flight->dossier, "elapsed",
                        json_real((double)(clock_now() - flight->started) / SECOND));
}

static void flight_note_end(const Flight *flight, const siginfo_t *end)
{
    bool judged = end->si_code == CLD_EXITED;
    const char *verdict =
        judged ? verdict_name((Verdict)MIN(end->si_status, VERDICT_ERROR)) : "interrupted";
    g_autoptr(GMappedFile) output = g_mapped_file_new_from_fd(flight->output, false, NULL);
    g_autoptr(json_t) result = output ? json_loadb(g_mapped_file_get_contents(output),
                                                   g_mapped_file_get_length(output), 0, NULL)
                                      : NULL;
    const char *reason = result ? message_text(result, "reason") : "it ended without a result";
    json_object_set_new(flight->dossier, "verdict", json_string(verdict));
    json_object_set_new(flight->dossier, "reason", json_string(reason));
    if (json_is_object(result))
        json_object_set(flight->dossier, "result", result);
    flight_note_elapsed(flight);
}

static void flight_on_exit(evutil_socket_t pidfd, short events G_GNUC_UNUSED, void *data)
{
    g_autoptr(Flight) flight = data;
    Launcher *launcher = flight->launcher;
    siginfo_t end = {0};
    waitid(P_PIDFD, pidfd, &end, WEXITED);
    flight_note_end(flight, &end);
    unsigned place = 0;
    g_ptr_array_find(launcher->flying, flight, &place);
    g_ptr_array_steal_index(launcher->flying, place);
    if (launcher->ended->len == ENDED_KEPT)
        g_ptr_array_remove_index(launcher->ended, 0);
    g_ptr_array_add(launcher->ended, json_incref(flight->dossier));
    if (flight->on_ended)
        flight->on_ended(flight->context, message_text(flight->dossier, "id"),
                         message_text(flight->dossier, "verdict"));
}

/* As one word, so that no value can pass for a flag. */
static void words_add_flag(GStrvBuilder *words, const char *name, const char *value)
{
    g_autofree char *word = value ? g_strconcat("--", name, "=", value, NULL) : NULL;
    if (word)
        g_strv_builder_add(words, word);
}

static GStrv order_command_line(const RunOrder *order, const char *id, const Reach *reach)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "squall", "run", "--json", NULL);
    words_add_flag(words, "id", id);
    words_add_flag(words, "origin", order->origin);
    words_add_flag(words, "user", order->user);
    words_add_flag(words, "files-fd", G_STRINGIFY(FILES_FD));
    words_add_flag(words, "cause-fd", G_STRINGIFY(CAUSE_FD));
    words_add_flag(words, "policy", reach->policy);
    words_add_flag(words, "inventory", reach->inventory);
    words_add_flag(words, "fleet", reach->fleet);
    for (const char *const *set = order->sets; set && *set; set++)
        words_add_flag(words, "set", *set);
    g_strv_builder_add(words, experiment_path(order->item->experiment));
    return g_strv_builder_end(words);
}

/* The signal comes when the thread that forked ends, which is the loop's. */
G_GNUC_NORETURN static void flight_main(char *const *argv, int files, const Flight *flight,
                                        pid_t parent)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (signal(SIGTERM, SIG_DFL) != SIG_ERR && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 &&
        getppid() == parent && setsid() >= 0 && nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(flight->output, STDOUT_FILENO) >= 0 && dup2(nothing, STDERR_FILENO) >= 0 &&
        dup2(files, FILES_FD) >= 0 && fcntl(FILES_FD, F_SETFD, 0) == 0 &&
        dup2(flight->cause, CAUSE_FD) >= 0 && fcntl(CAUSE_FD, F_SETFD, 0) == 0 &&
        close_range(CAUSE_FD + 1, UINT_MAX, 0) == 0)
        execv("/proc/self/exe", argv);
    _exit(VERDICT_ERROR);
}

/* Sets errno on failure. */
static bool flight_fork(Flight *flight, const RunOrder *order, const char *id)
{
    auto_fd files = memfd_create("experiment", MFD_CLOEXEC);
    flight->output = memfd_create("result", MFD_CLOEXEC);
    flight->cause = memfd_create("cause", MFD_CLOEXEC);
    g_autofree char *text = json_dumps(experiment_files(order->item->experiment), JSON_COMPACT);
    if (files < 0 || flight->output < 0 || flight->cause < 0 || !text ||
        pwrite(files, text, strlen(text), 0) != (ssize_t)strlen(text))
        return false;
    g_auto(GStrv) argv = order_command_line(order, id, flight->reach);
    pid_t parent = getpid(), pid = program_fork();
    if (pid == 0)
        flight_main(argv, files, flight, parent);
    if (pid < 0)
        return false;
    flight->pidfd = pidfd_open(pid, 0);
    if (flight->pidfd < 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    return flight->pidfd >= 0;
}

static json_t *order_dossier(const RunOrder *order, const char *id)
{
    const Experiment *experiment = order->item->experiment;
    return json_pack(
        "{ss so sf sf ss ss so so ss sn s[] si s[] si ss so so sn s[] s[] s{} s{s[]} so}", "id", id,
        "name", json_text(experiment_name(experiment)), "started",
        (double)g_get_real_time() / G_USEC_PER_SEC, "elapsed", 0.0, "verdict", "running", "reason",
        "", "user", json_text(order->user), "origin", json_text(order->origin), "phase", "planning",
        "recovery_time", "faults", "hosts", 0, "waiting", "version", 1, "description", "",
        "controller", json_text(g_get_host_name()), "path", json_text(order->item->path), "seed",
        "timeline", "thresholds", "series", "result", "steps", "sets", json_texts(order->sets));
}

char *launcher_start(Launcher *launcher, const RunOrder *order, GError **error)
{
    const Experiment *experiment = order->item->experiment;
    const Flight *earlier = launcher_find(launcher, "name", experiment_name(experiment));
    if (earlier) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "%s is already running, as run %s",
                    experiment_name(experiment), message_text(earlier->dossier, "id"));
        return NULL;
    }
    g_autofree char *id = run_id_new();
    g_autoptr(Flight) flight = g_new(Flight, 1);
    *flight = (Flight){launcher,
                       experiment_has_hosts(experiment) ? launcher->reach : &launcher->near,
                       order_dossier(order, id),
                       clock_now(),
                       .pidfd = -1,
                       .output = -1,
                       .cause = -1,
                       .on_ended = order->on_ended,
                       .context = order->context};
    if (!flight_fork(flight, order, id)) {
        error_set_errno(error, errno, "cannot start %s", experiment_name(experiment));
        return NULL;
    }
    flight->exited = event_new(launcher->loop, flight->pidfd, EV_READ, flight_on_exit, flight);
    event_add(flight->exited, NULL);
    g_ptr_array_add(launcher->flying, g_steal_pointer(&flight));
    return g_steal_pointer(&id);
}

bool launcher_is_running(const Launcher *launcher, const char *name)
{
    return launcher_find(launcher, "name", name);
}

const Reach *launcher_reach(const Launcher *launcher, const char *id)
{
    const Flight *flight = launcher_find(launcher, "id", id);
    return flight ? flight->reach : NULL;
}

json_t *launcher_dossier(const Launcher *launcher, const char *id)
{
    const Flight *flight = launcher_find(launcher, "id", id);
    if (flight) {
        flight_note_elapsed(flight);
        return json_deep_copy(flight->dossier);
    }
    PTR_ARRAY_FOREACH (const json_t, dossier, launcher->ended)
        if (g_str_equal(message_text(dossier, "id"), id))
            return json_deep_copy(dossier);
    return NULL;
}

/* A second signal would cut its winding down short. */
static void flight_abort(Flight *flight, const char *cause)
{
    if (flight->signalled)
        return;
    dprintf(flight->cause, "%s", cause);
    flight->signalled = pidfd_send_signal(flight->pidfd, SIGTERM, NULL, 0) == 0;
}

void launcher_abort(Launcher *launcher, const char *id, const char *cause)
{
    Flight *flight = launcher_find(launcher, "id", id);
    if (flight)
        flight_abort(flight, cause);
}

void launcher_abort_all(Launcher *launcher, const char *cause)
{
    PTR_ARRAY_FOREACH (Flight, flight, launcher->flying)
        flight_abort(flight, cause);
}

json_t *launcher_list(const Launcher *launcher)
{
    json_t *ids = json_array();
    PTR_ARRAY_FOREACH (const Flight, flight, launcher->flying)
        json_array_append_new(ids, json_string(message_text(flight->dossier, "id")));
    return ids;
}

bool launcher_is_idle(const Launcher *launcher)
{
    return launcher->flying->len == 0;
}

void launcher_free(Launcher *launcher)
{
    if (!launcher)
        return;
    launcher_abort_all(launcher, "its server exited");
    g_ptr_array_unref(launcher->flying);
    g_ptr_array_unref(launcher->ended);
    g_free(launcher);
}
