#include "agent/patrol.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "common/program.h"
#include "common/protocol.h"
#include "common/self.h"
#include "probes/parcel.h"

#define MAX_PATROLS 100

typedef struct {
    AgentRun *run;
    json_int_t probe;
    Request *request; /* until the scout is ready */
    Channel *channel;
    int pidfd;
} Patrol;

static void patrol_end(Patrol *patrol)
{
    if (patrol->request)
        request_fail(patrol->request, ERROR_REFUSED, "the run was closed");
    pidfd_send_signal(patrol->pidfd, SIGKILL, NULL, 0);
    program_reap_later(patrol->run->site->loop, patrol->pidfd);
    channel_free(patrol->channel);
    g_queue_remove(&patrol->run->patrols, patrol);
    g_free(patrol);
}

void patrols_end(AgentRun *run)
{
    while (run->patrols.head)
        patrol_end(run->patrols.head->data);
}

static void patrol_on_message(void *context, const json_t *message)
{
    Patrol *patrol = context;
    if (!patrol->request) {
        json_t *members = json_copy((json_t *)message);
        json_object_set_new(members, "probe", json_integer(patrol->probe));
        outlet_send(patrol->run->outlet, "samples", members);
        return;
    }
    g_autoptr(GError) error = NULL;
    bool ready = message_check(message, &error);
    request_answer(g_steal_pointer(&patrol->request), NULL, error);
    if (!ready)
        patrol_end(patrol);
}

static void patrol_on_closed(void *context, const char *reason G_GNUC_UNUSED)
{
    static const char why[] = "the process that carries out a probe has died";
    Patrol *patrol = context;
    AgentRun *run = patrol->run;
    Request *request = g_steal_pointer(&patrol->request);
    patrol_end(patrol);
    if (request)
        request_fail(request, ERROR_FAILED, "%s", why);
    else
        agent_run_abort(run, why, true);
}

static bool patrol_admit(const AgentRun *run, const json_t *message, GError **error)
{
    if (!json_is_integer(json_object_get(message, "probe")))
        return raise_error(error, ERROR_INVALID, "'probe' is an integer");
    if (run->patrols.length >= MAX_PATROLS)
        return raise_error(error, ERROR_REFUSED, "a run has at most %d probes", MAX_PATROLS);
    g_autoptr(ProbeSpec) spec = probe_peek(message, error);
    if (!spec)
        return false;
    char *const *argv = probe_command_line(spec);
    return !argv || policy_admit_command(policies_file(run->policies), argv, error);
}

static bool patrol_start(AgentRun *run, Request *request, const json_t *message, GError **error)
{
    static const ChannelHandlers handlers = {patrol_on_message, patrol_on_closed};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return raise_errno(error, errno, "cannot start a process for the probe");
    auto_fd ours = ends[0];
    auto_fd theirs = ends[1];
    const SelfLaunch launch = {.argv = (const char *[]){"squall", "scout", NULL},
                               .descriptors = {theirs, -1, STDERR_FILENO},
                               .count = 3};
    int pidfd = self_spawn(&launch, NULL);
    if (pidfd < 0)
        return raise_errno(error, errno, "cannot start a process for the probe");
    Patrol *patrol = g_new(Patrol, 1);
    *patrol = (Patrol){run, message_integer(message, "probe"), request,
                       channel_new(run->site->loop, g_steal_fd(&ours), &handlers, patrol), pidfd};
    g_queue_push_tail(&run->patrols, patrol);
    channel_send(patrol->channel, json_incref((json_t *)message));
    return true;
}

void patrol_begin(AgentRun *run, Request *request, const json_t *message)
{
    g_autoptr(GError) error = NULL;
    if (!patrol_admit(run, message, &error) || !patrol_start(run, request, message, &error))
        request_answer(request, NULL, error);
}
