/* The agent's life as a process: start-up, its socket, signals, and when to exit. */
#include "agent/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "agent/bridge.h"
#include "agent/client.h"
#include "agent/folder.h"
#include "agent/hold.h"
#include "common/path.h"
#include "common/protocol.h"

#define FIRST_CLIENT_PATIENCE (3 * SECOND)
#define ACCEPT_PAUSE (100 * MILLISECOND)

typedef struct {
    const char *directory;
    int lock, listener, signals;
    Event *connecting, *signalled;
    Event *pause;    /* after a failed accept */
    Event *patience; /* pending while it waits for a first client */
    Site site;
    Clients clients;
    Membership *membership; /* of a standing fleet, or NULL */
    Bridge *bridge;
} Agent;

static void on_connecting(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Agent *agent = context;
    int connection = accept4(agent->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection >= 0) {
        clients_admit(&agent->clients, connection);
    } else if (errno != EAGAIN) {
        /* Out of descriptors, the socket would stay readable and spin the loop. */
        event_del(agent->connecting);
        timer_set(agent->pause, clock_now() + ACCEPT_PAUSE);
    }
}

static void on_pause_over(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Agent *agent = context;
    if (agent->connecting)
        event_add(agent->connecting, NULL);
}

static void on_patience_over(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED,
                             void *context)
{
    Agent *agent = context;
    agent->clients.visited = true;
}

static bool agent_listen(Agent *agent, GError **error)
{
    agent->listener = agent_socket_listen(agent->directory);
    if (agent->listener < 0)
        return raise_errno(error, errno, "cannot listen in %s", agent->directory);
    evutil_make_socket_nonblocking(agent->listener);
    agent->connecting =
        event_new(agent->site.loop, agent->listener, EV_READ | EV_PERSIST, on_connecting, agent);
    event_add(agent->connecting, NULL);
    return true;
}

/* Those who connected before the socket went are still admitted. */
static void agent_stop_listening(Agent *agent)
{
    if (agent->listener < 0)
        return;
    agent_socket_remove(agent->directory);
    for (int fd; (fd = accept4(agent->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        clients_admit(&agent->clients, fd);
    g_clear_pointer(&agent->connecting, event_free);
    fd_clear(&agent->listener);
}

static void on_signalled(evutil_socket_t fd, short what G_GNUC_UNUSED, void *context)
{
    Agent *agent = context;
    struct signalfd_siginfo caught;
    if (read(fd, &caught, sizeof caught) != sizeof caught)
        return;
    g_autofree char *reason =
        g_strdup_printf("the agent got SIG%s", sigabbrev_np((int)caught.ssi_signo));
    agent_runs_abort(&agent->site, reason);
    agent->site.leaving = true;
    agent_stop_listening(agent);
}

static void on_warden_watching(void *context)
{
    const Site *site = context;
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        for (GList *item = run->placed.head; item; item = item->next)
            hold_proceed(item->data);
}

static void on_warden_lost(void *context, const char *reason)
{
    Site *site = context;
    agent_runs_abort(site, reason);
    log_line(site->log, "%s", reason);
}

static void warm_up(void *injector, GError **error G_GNUC_UNUSED)
{
    injector_warm(injector);
}

static void on_recovered(void *context, const GError *error G_GNUC_UNUSED)
{
    Agent *agent = context;
    if (!agent->site.on_demand)
        worker_submit(agent->site.worker, warm_up, NULL, agent->site.injector);
    agent->clients.recovering = false;
    clients_resume(&agent->clients);
}

/* Before any thread or child starts, since they inherit all this. */
static bool process_set_up(Agent *agent, GError **error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    injector_set_up_process();
    static const int ignored[] = {SIGPIPE, SIGTTOU, SIGXFSZ};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        sigaction(ignored[i], &(struct sigaction){.sa_handler = SIG_IGN}, NULL);

    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_SETMASK, &endings, NULL);
    agent->signals = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);
    if (agent->signals < 0)
        return raise_errno(error, errno, "cannot watch for signals");

    /* The warden finds the folder by this, and the caller's directory is not kept busy. */
    g_setenv("SQUALL_STATE_DIR", agent->directory, TRUE);
    return chdir("/") == 0 || raise_errno(error, errno, "cannot change to /");
}

static bool site_set_up(Site *site, const char *directory, int lock, GError **error)
{
    static const GuardHandlers handlers = {on_warden_watching, on_warden_lost};
    site->journal = journal_open(directory, error);
    site->guard = site->journal ? guard_new(site->loop, lock, &handlers, site, error) : NULL;
    site->worker = site->guard ? worker_new(site->loop, error) : NULL;
    site->disk = site->worker ? worker_new(site->loop, error) : NULL;
    if (!site->disk)
        return false;
    site->injector = injector_new(site->journal);
    site->ledger = ledger_open(directory, site->disk);
    return true;
}

/* A standing agent that could serve no run had better say so at once. */
static bool policy_check(const Site *site, GError **error)
{
    g_autoptr(GPtrArray) policies = policies_new();
    return site->on_demand || site_load_policy(site, policies, error);
}

static bool agent_read_membership(Agent *agent, const char *path, GError **error)
{
    agent->membership = path ? bridge_load_membership(path, error) : NULL;
    return !path || agent->membership;
}

static bool agent_join(Agent *agent, GError **error)
{
    if (agent->membership)
        agent->bridge = bridge_new(&agent->clients, agent->membership, error);
    return !agent->membership || agent->bridge;
}

/* BPF programs read the clock of the first time namespace. A lease written by another would lapse
 * at once, or never. A kernel without such namespaces has no such file. */
static bool clock_check(GError **error)
{
    g_autofree char *offsets = NULL;
    return !g_file_get_contents("/proc/self/timens_offsets", &offsets, NULL, NULL) ||
           g_regex_match_simple("^monotonic +0 +0$", offsets, G_REGEX_MULTILINE, 0) ||
           raise_error(error, ERROR_REFUSED,
                       "the agent's time namespace shifts the monotonic clock, so the kernel could "
                       "not end its faults; start it in the host's time namespace");
}

static bool agent_start(Agent *agent, GError **error)
{
    Site *site = &agent->site;
    if (!clock_check(error) || !policy_check(site, error) || !process_set_up(agent, error) ||
        !site_set_up(site, agent->directory, agent->lock, error) || !agent_listen(agent, error))
        return false;
    agent->signalled =
        event_new(site->loop, agent->signals, EV_READ | EV_PERSIST, on_signalled, agent);
    event_add(agent->signalled, NULL);
    if (site->on_demand) {
        /* The command that started this agent waits for the end of that pipe. */
        auto_fd nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
        if (nowhere < 0 || dup2(nowhere, STDERR_FILENO) < 0)
            return raise_errno(error, errno, "cannot open /dev/null");
        timer_set(agent->patience, clock_now() + FIRST_CLIENT_PATIENCE);
    } else {
        site->log = log_new();
    }
    log_line(site->log, "serving %s", agent->directory);
    if (!agent_join(agent, error))
        return false;
    site_recover(site, on_recovered, agent);
    return true;
}

static bool agent_is_busy(const Agent *agent)
{
    return !worker_is_idle(agent->site.worker) || !worker_is_idle(agent->site.disk);
}

static bool agent_is_needed(Agent *agent)
{
    const Site *site = &agent->site;
    const Clients *clients = &agent->clients;
    if (agent_is_busy(agent))
        return true;
    if (site->leaving)
        return false;
    if (!site->on_demand || !clients->visited || clients->members->len > 0 ||
        ledger_halt_is_unstored(site->ledger))
        return true;
    agent_stop_listening(agent);
    return clients->members->len > 0 && agent_listen(agent, NULL);
}

static void agent_serve(Agent *agent)
{
    while (agent_is_needed(agent))
        event_base_loop(agent->site.loop, EVLOOP_ONCE);
    clients_dismiss(&agent->clients);
    while (agent_is_busy(agent))
        event_base_loop(agent->site.loop, EVLOOP_ONCE);
    log_line(agent->site.log, "exiting");
}

static void agent_init(Agent *agent, const AgentOptions *options)
{
    Loop *loop = loop_new();
    *agent = (Agent){
        .directory = state_directory(),
        .lock = -1,
        .listener = -1,
        .signals = -1,
        .pause = evtimer_new(loop, on_pause_over, agent),
        .patience = evtimer_new(loop, on_patience_over, agent),
        .site = {.loop = loop,
                 .policy = options->policy ? path_absolute(options->policy)
                                           : path_from_environment("SQUALL_POLICY"),
                 .on_demand = options->on_demand,
                 .runs = g_ptr_array_new(),
                 .left = json_array(),
                 .undone = json_array()},
        .clients = {.site = &agent->site, .members = g_ptr_array_new(), .recovering = true},
    };
}

static void agent_clear(Agent *agent)
{
    Site *site = &agent->site;
    agent_stop_listening(agent);
    clients_dismiss(&agent->clients);
    bridge_free(agent->bridge);
    g_clear_pointer(&agent->membership, membership_free);
    worker_free(site->worker);
    worker_free(site->disk);
    injector_free(site->injector);
    guard_free(site->guard);
    fd_clear(&agent->lock);
    journal_free(site->journal);
    ledger_free(site->ledger);
    log_free(site->log);
    json_decref(site->left);
    json_decref(site->undone);
    g_ptr_array_unref(site->runs);
    g_ptr_array_unref(agent->clients.members);
    g_clear_pointer(&agent->signalled, event_free);
    event_free(agent->pause);
    event_free(agent->patience);
    fd_clear(&agent->signals);
    event_base_free(site->loop);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Agent, agent_clear)

int agent_main(const AgentOptions *options)
{
    /* The statuses of the verdicts of the same names. */
    static const int statuses[] = {[ERROR_INVALID] = 2, [ERROR_REFUSED] = 4, [ERROR_FAILED] = 6};

    /* It may outlive its starter, and must not keep that one's pipes open. */
    if (options->on_demand)
        close_range(STDERR_FILENO + 1, ~0U, 0);
    g_auto(Agent) agent;
    agent_init(&agent, options);
    g_autoptr(GError) error = NULL;
    if (agent_read_membership(&agent, options->join, &error) &&
        folder_claim(agent.directory, options->on_demand, &agent.lock, &error) && agent.lock >= 0 &&
        agent_start(&agent, &error))
        agent_serve(&agent);
    if (!error)
        return json_array_size(agent.site.left) > 0 ? statuses[ERROR_FAILED] : EXIT_SUCCESS;
    fprintf(stderr, "%s%s\n", options->on_demand ? "" : "squall: ", error->message);
    return statuses[error_code(error)];
}
