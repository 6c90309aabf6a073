#include <signal.h>

#include "common/format.h"
#include "common/text.h"
#include "controller/serve/api.h"
#include "controller/settings.h"

#define STATUS_LIFETIME SECOND
#define FLEET_LIFETIME (5 * SECOND)
#define LEAVING_POLL (20 * MILLISECOND)

void server_log(const Server *server, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    g_autofree char *line = text_printable(text, -1);
    server->options->log(server->options->context, line);
}

static void server_clear(Server *server)
{
    g_clear_pointer(&server->listener, listener_free);
    g_clear_pointer(&server->scheduler, scheduler_free);
    g_clear_pointer(&server->launcher, launcher_free);
    g_clear_pointer(&server->shelf, shelf_free);
    g_clear_pointer(&server->archivist, worker_free);
    g_clear_pointer(&server->status, bulletin_free);
    g_clear_pointer(&server->fleet, bulletin_free);
    g_clear_pointer(&server->leaving, event_free);
    g_free(server->tokens);
    g_free(server->tokens_flaw);
    g_free(server->origin);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Server, server_clear)

static void server_on_leaving(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                              void *data)
{
    Server *server = data;
    if (launcher_is_idle(server->launcher) && server->pending == 0)
        event_base_loopbreak(server->loop);
    else
        timer_set(server->leaving, clock_now() + LEAVING_POLL);
}

static void server_on_signal(evutil_socket_t number G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                             void *data)
{
    Server *server = data;
    launcher_abort_all(server->launcher, "its server was stopped");
    if (!server->stopping)
        scheduler_stop(server->scheduler);
    server->stopping = true;
    server_log(server, launcher_is_idle(server->launcher)
                           ? "Stopping."
                           : "Stopping, once the aborted runs have taken their rollbacks.");
    timer_set(server->leaving, clock_now());
}

/* As a browser spells it: in lower case, and without its scheme's own port. */
static char *url_origin(const char *url)
{
    g_autoptr(GUri) parts = url ? g_uri_parse(url, G_URI_FLAGS_SCHEME_NORMALIZE, NULL) : NULL;
    if (!parts || !g_uri_get_host(parts))
        return NULL;
    g_autofree char *origin =
        g_uri_join(G_URI_FLAGS_SCHEME_NORMALIZE, g_uri_get_scheme(parts), NULL,
                   g_uri_get_host(parts), g_uri_get_port(parts), "", NULL, NULL);
    if (g_str_has_suffix(origin, "/"))
        origin[strlen(origin) - 1] = '\0';
    return g_ascii_strdown(origin, -1);
}

/* What every run would trip over is better said now. */
static bool server_read_files(Server *server, GError **error)
{
    const Reach *reach = &server->options->reach;
    g_autoptr(Settings) settings = settings_load(error);
    if (!settings)
        return false;
    server->origin = url_origin(settings->url);
    g_autoptr(Roster) roster =
        reach_is_wide(reach) ? reach_load_roster(reach, error) : roster_new();
    server->shelf = roster ? shelf_open(server->options->experiments, error) : NULL;
    return server->shelf;
}

static bool server_open_tokens(Server *server, GError **error)
{
    server->tokens = g_build_filename(controller_directory(), "tokens", NULL);
    if (!tokens_create(server->tokens, error))
        return false;
    tokens_identify(server->tokens, "", error);
    return !*error;
}

static bool server_open(Server *server, GError **error)
{
    const ServerOptions *options = server->options;
    server->listener =
        listener_new(server->loop, &options->doorstep, routes_dispatch, server, error);
    if (!server->listener || !server_read_files(server, error) ||
        !server_open_tokens(server, error))
        return false;
    server->archivist = worker_new(server->loop, error);
    if (server->archivist)
        server->status = bulletin_new(server, status_fetch, STATUS_LIFETIME, error);
    if (server->status)
        server->fleet = bulletin_new(server, hosts_fetch, FLEET_LIFETIME, error);
    if (!server->fleet)
        return false;
    server->launcher = launcher_new(server->loop, &options->reach);
    server->scheduler =
        scheduler_new(server->loop, server->shelf, server->launcher, &options->reach, error);
    return server->scheduler;
}

bool server_run(const ServerOptions *options, GError **error)
{
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    g_autoptr(Loop) loop = loop_new();
    g_auto(Server) server = {options, .loop = loop};
    if (!server_open(&server, error))
        return false;
    server.leaving = evtimer_new(loop, server_on_leaving, &server);
    g_autoptr(Event) ending = evsignal_new(loop, SIGTERM, server_on_signal, &server);
    g_autoptr(Event) interrupt = evsignal_new(loop, SIGINT, server_on_signal, &server);
    event_add(ending, NULL);
    event_add(interrupt, NULL);
    server_log(&server, "Serving the experiments of %s. The tokens are in %s.",
               options->experiments, server.tokens);
    server_log(&server, "For the dashboard, open %s/ and paste one of them.",
               listener_url(server.listener));
    event_base_dispatch(loop);
    return true;
}
