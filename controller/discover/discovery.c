#include "controller/discover/discovery.h"

#include <signal.h>
#include <sys/stat.h>

#include "common/protocol.h"
#include "controller/discover/gauge.h"
#include "controller/run.h"
#include "controller/runner/session.h"

typedef enum { STAGE_STARTING, STAGE_WATCHING, STAGE_ENDING } Stage;

typedef struct {
    const DiscoveryOptions *options;
    Loop *loop;
    Uplink *link;
    Session *session;
    Event *tick, *deadline;
    Stage stage;
    bool inside; /* the target has one network namespace, which is not this one */
    Gauge *gauge;
    json_t *findings;
    GError *error;
} Discovery;

static void discovery_on_closed(void *subject, const json_t *reply G_GNUC_UNUSED,
                                const GError *error G_GNUC_UNUSED)
{
    event_base_loopbreak(((Discovery *)subject)->loop);
}

static void discovery_close(Discovery *discovery)
{
    discovery->stage = STAGE_ENDING;
    g_clear_pointer(&discovery->gauge, gauge_free);
    session_request(discovery->session, "close", NULL, discovery_on_closed, discovery);
}

/* Ends everything if there is an error, and says whether there was. The agent needs no `close`. */
static bool discovery_fails(Discovery *discovery, const GError *error)
{
    if (!error)
        return false;
    if (!discovery->error)
        discovery->error = g_error_copy(error);
    event_base_loopbreak(discovery->loop);
    return true;
}

static void discovery_on_findings(void *subject, const json_t *reply, const GError *error)
{
    Discovery *discovery = subject;
    if (discovery_fails(discovery, error))
        return;
    json_t *findings = json_deep_copy(reply);
    json_object_del(findings, "type");
    json_object_del(findings, "id");
    json_object_set_new(findings, "inside", json_boolean(discovery->inside));
    json_object_set_new(findings, "probe",
                        discovery->gauge ? gauge_to_json(discovery->gauge) : json_null());
    discovery->findings = findings;
    discovery_close(discovery);
}

static void discovery_finish(Discovery *discovery)
{
    if (discovery->stage != STAGE_WATCHING)
        return;
    discovery->stage = STAGE_ENDING;
    session_request(discovery->session, "findings", NULL, discovery_on_findings, discovery);
}

static void discovery_locate(Discovery *discovery, ReplyHandler handler)
{
    session_request(discovery->session, "locate",
                    json_pack("{si sO}", "probe", 0, "target", discovery->options->target), handler,
                    discovery);
}

static bool discovery_probes_inside(const Discovery *discovery)
{
    return discovery->inside && discovery->options->url && !discovery->options->outside;
}

static void discovery_on_relocated(void *subject, const json_t *reply, const GError *error)
{
    const Discovery *discovery = subject;
    Whereabouts whereabouts = whereabouts_read(reply, error);
    if (discovery->gauge)
        probe_located(gauge_probe(discovery->gauge), &whereabouts);
}

static bool discovery_start_gauge(Discovery *discovery, const Whereabouts *whereabouts,
                                  GError **error)
{
    const DiscoveryOptions *options = discovery->options;
    bool inside = discovery_probes_inside(discovery);
    discovery->gauge =
        gauge_new(discovery->loop, options->url, inside ? options->target : NULL, error);
    if (!discovery->gauge)
        return false;
    if (inside)
        probe_located(gauge_probe(discovery->gauge), whereabouts);
    probe_start(gauge_probe(discovery->gauge), clock_now());
    return true;
}

static void discovery_on_located(void *subject, const json_t *reply, const GError *error)
{
    Discovery *discovery = subject;
    const DiscoveryOptions *options = discovery->options;
    Whereabouts whereabouts = whereabouts_read(reply, error);
    struct stat own;
    discovery->inside = whereabouts.netns_path && stat("/proc/self/ns/net", &own) == 0 &&
                        own.st_ino != whereabouts.netns_inode;
    g_autoptr(GError) failure = NULL;
    if (options->url && !discovery_start_gauge(discovery, &whereabouts, &failure)) {
        discovery_fails(discovery, failure);
        return;
    }
    discovery->stage = STAGE_WATCHING;
    timer_set(discovery->deadline, clock_now() + options->length);
    options->on_watching(options->length);
}

static void discovery_on_begun(void *subject, const json_t *reply G_GNUC_UNUSED,
                               const GError *error)
{
    if (!discovery_fails(subject, error))
        discovery_locate(subject, discovery_on_located);
}

static void discovery_on_open(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    Discovery *discovery = subject;
    if (discovery_fails(discovery, error))
        return;
    session_set_open(discovery->session, true);
    session_set_phase(discovery->session, "watching", NULL);
    session_request(discovery->session, "discover",
                    json_pack("{sO}", "target", discovery->options->target), discovery_on_begun,
                    discovery);
}

static void discovery_on_tick(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                              void *data)
{
    Discovery *discovery = data;
    g_autoptr(GError) error = NULL;
    if (!session_tick(discovery->session, &error)) {
        g_prefix_error(&error, "the agent was lost: ");
        discovery_fails(discovery, error);
    }
    if (discovery->stage == STAGE_WATCHING && discovery_probes_inside(discovery))
        discovery_locate(discovery, discovery_on_relocated);
    timer_set(discovery->tick, clock_now() + PROBE_LOCATE_INTERVAL);
}

static void discovery_on_deadline(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                                  void *data)
{
    discovery_finish(data);
}

static void discovery_interrupt(Discovery *discovery)
{
    if (discovery->stage != STAGE_STARTING) {
        discovery_finish(discovery);
        return;
    }
    g_autoptr(GError) error =
        g_error_new(SQUALL_ERROR, ERROR_REFUSED, "interrupted before the watch began");
    discovery_fails(discovery, error);
}

static void discovery_on_signal(evutil_socket_t number G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                                void *data)
{
    discovery_interrupt(data);
}

static void discovery_on_connected(void *context, const json_t *hello G_GNUC_UNUSED)
{
    Discovery *discovery = context;
    g_autofree char *id = run_id_new();
    session_note_hello(discovery->session);
    session_request(discovery->session, "open",
                    json_pack("{ss ss si s[] sb sI}", "run", id, "name", "discover", "seed", 0,
                              "policies", "strikes", false, "length_ms",
                              (json_int_t)(discovery->options->length / MILLISECOND)),
                    discovery_on_open, discovery);
}

static void discovery_on_message(void *context, const json_t *message)
{
    Discovery *discovery = context;
    if (!session_receive(discovery->session, message) && message_is(message, "abort"))
        discovery_interrupt(discovery);
}

static void discovery_on_lost(void *context, const GError *error)
{
    discovery_fails(context, error);
}

static Instant discovery_now(void *context G_GNUC_UNUSED)
{
    return clock_now();
}

static void discovery_connect(void *context, const Host *host G_GNUC_UNUSED)
{
    uplink_connect(((Discovery *)context)->link);
}

static void discovery_send(void *context, const Host *host G_GNUC_UNUSED, json_t *message)
{
    uplink_send(((Discovery *)context)->link, message);
}

json_t *discovery_run(const DiscoveryOptions *options, GError **error)
{
    static const UplinkHandlers handlers = {discovery_on_connected, discovery_on_message,
                                            discovery_on_lost};
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    g_autoptr(Loop) loop = loop_new();
    Discovery discovery = {.options = options, .loop = loop};
    const World world = {.context = &discovery,
                         .now = discovery_now,
                         .agent_connect = discovery_connect,
                         .agent_send = discovery_send};
    g_autoptr(Uplink) link = uplink_new(loop, options->policy, &handlers, &discovery);
    g_autoptr(Event) tick = evtimer_new(loop, discovery_on_tick, &discovery);
    g_autoptr(Event) deadline = evtimer_new(loop, discovery_on_deadline, &discovery);
    g_autoptr(Event) interrupt = evsignal_new(loop, SIGINT, discovery_on_signal, &discovery);
    g_autoptr(Event) ending = evsignal_new(loop, SIGTERM, discovery_on_signal, &discovery);
    discovery.link = link;
    discovery.tick = tick;
    discovery.deadline = deadline;
    discovery.session = session_new(&world, NULL);
    event_add(interrupt, NULL);
    event_add(ending, NULL);
    timer_set(tick, clock_now());
    session_connect(discovery.session);
    event_base_dispatch(loop);

    session_free(discovery.session);
    g_clear_pointer(&discovery.gauge, gauge_free);
    g_autoptr(GError) failure = discovery.error;
    if (!discovery.findings)
        g_propagate_error(error, g_steal_pointer(&failure));
    return discovery.findings;
}
