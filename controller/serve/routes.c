/* The table of routes, and what every request must pass to reach one. */
#include "common/protocol.h"
#include "controller/serve/api.h"
#include "controller/web/web.h"

#define API "/api/v1"

/* The rest is left for those that end faults. */
#define ORDINARY_MAX_PENDING (LISTENER_MAX_CONNECTIONS / 2)

static bool seconds_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                          GError **error)
{
    const char *text = node_scalar(node, error);
    return text && (units_parse(UNIT_NUMBER, text, value, error) || node_locate(error, node));
}

static const ParamType param_seconds = {"SECONDS", sizeof(double), .parse = seconds_parse};

static const Param filter_input[] = {
    {"name", &param_text, .offset = offsetof(Input, filter.name)},
    {"verdict", &param_text, .offset = offsetof(Input, filter.verdict)},
    {"host", &param_text, .offset = offsetof(Input, filter.host)},
    {"fault", &param_text, .offset = offsetof(Input, filter.fault)},
    {"user", &param_text, .offset = offsetof(Input, filter.user)},
    {"since", &param_seconds, .offset = offsetof(Input, filter.since)},
    {"until", &param_seconds, .offset = offsetof(Input, filter.until)},
    {"before", &param_text, .offset = offsetof(Input, filter.before)},
    {"limit", &param_integer, offsetof(Input, filter.limit), .flags = PARAM_POSITIVE,
     .maximum = 1000},
    {0},
};
static const Param run_input[] = {{"after", &param_seconds, .offset = offsetof(Input, after)}, {0}};
static const Param start_input[] = {
    {"experiment", &param_text, offsetof(Input, experiment), .flags = PARAM_REQUIRED},
    {"set", &param_node, .offset = offsetof(Input, set)},
    {0},
};
static const Param answer_input[] = {
    {"question", &param_text, .offset = offsetof(Input, question)},
    {0},
};
static const Param note_input[] = {
    {"text", &param_text, offsetof(Input, text), .flags = PARAM_REQUIRED},
    {0},
};

static void api_show_session(Exchange *exchange)
{
    exchange_answer(exchange, STATUS_OK,
                    json_pack("{ss so ss}", "role", role_name(exchange->bearer.role), "user",
                              json_text(exchange->bearer.name), "version", SQUALL_VERSION));
}

static void api_show_file(Exchange *exchange)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".json", JSON_TYPE},
        {".svg", "image/svg+xml"},
    };
    const char *name = exchange->subject ? exchange->subject : "index.html";
    g_autoptr(GBytes) file = web_file(name);
    for (size_t i = 0; file && i < G_N_ELEMENTS(types); i++)
        if (g_str_has_suffix(name, types[i][0])) {
            exchange_send(exchange, STATUS_OK, types[i][1], g_bytes_get_data(file, NULL),
                          g_bytes_get_size(file));
            return;
        }
    exchange_fail(exchange, STATUS_NOT_FOUND, "there is no such file");
}

const ApiRoute routes[] = {
    {"GET", API "/session", api_show_session, .role = ROLE_READ},
    {"GET", API "/runs", api_list_runs, filter_input, .role = ROLE_READ},
    {"GET", API "/trends", api_show_trends, filter_input, .role = ROLE_READ},
    {"GET", API "/runs/{id}", api_show_run, run_input, .role = ROLE_READ},
    {"GET", API "/runs/{id}/report.html", api_show_report, .role = ROLE_READ},
    {"GET", API "/runs/{id}/report.md", api_show_report, .role = ROLE_READ},
    {"GET", API "/runs/{id}/junit.xml", api_show_report, .role = ROLE_READ},
    {"POST", API "/runs", api_start_run, start_input, .role = ROLE_OPERATOR},
    {"POST", API "/runs/{id}/stop", api_stop_run, .role = ROLE_OPERATOR, .urgent = true},
    {"POST", API "/runs/{id}/approve", api_tell_run, answer_input, .role = ROLE_OPERATOR},
    {"POST", API "/runs/{id}/decline", api_tell_run, answer_input, ROLE_OPERATOR, .urgent = true},
    {"POST", API "/runs/{id}/notes", api_tell_run, note_input, .role = ROLE_OPERATOR},
    {"GET", API "/experiments", api_list_experiments, .role = ROLE_READ},
    {"GET", API "/schedules", api_list_schedules, .role = ROLE_READ},
    {"POST", API "/schedules/{name}/resume", api_resume_schedule, .role = ROLE_OPERATOR},
    {"GET", API "/status", api_show_status, .role = ROLE_READ},
    {"GET", API "/fleet", api_show_fleet, .role = ROLE_READ},
    {"POST", API "/halt", api_halt, .role = ROLE_OPERATOR, .urgent = true},
    {"POST", API "/resume", api_resume, .role = ROLE_OPERATOR},
    {"GET", "/metrics", api_show_metrics, .role = ROLE_READ},
    {"GET", "/", api_show_file, .role = ROLE_NONE},
    {"GET", "/{file}", api_show_file, .role = ROLE_NONE},
    {0},
};

/* Sets `subject` if it matches, and has a segment that varies. */
static bool route_matches(const ApiRoute *route, const char *path, char **subject)
{
    const char *open = strchr(route->path, '{'), *close = strchr(route->path, '}');
    if (!open || !close)
        return g_str_equal(route->path, path);
    if (strncmp(path, route->path, open - route->path) != 0)
        return false;
    const char *start = path + (open - route->path), *end = strchrnul(start, '/');
    if (start == end || !g_str_equal(end, close + 1))
        return false;
    *subject = g_uri_unescape_segment(start, end, NULL);
    return *subject;
}

/* Each of these returns false once it has failed the exchange. */

static bool exchange_turn_away(Exchange *exchange, Status status, const char *message)
{
    exchange_fail(exchange, status, message);
    return false;
}

/* A proxy in front of the server is known by the settings' `url`. */
static bool exchange_check_site(Exchange *exchange)
{
    const Server *server = exchange->server;
    const char *host = exchange_header(exchange, "Host");
    const char *origin = exchange_header(exchange, "Origin");
    const char *proxy = server->origin ? strrchr(server->origin, '/') + 1 : NULL;
    if (!host || !(listener_answers_to(server->listener, host) || g_strcmp0(host, proxy) == 0))
        return exchange_turn_away(exchange, STATUS_FORBIDDEN,
                                  "on loopback the server answers only to localhost, a loopback "
                                  "address, or the host of the settings' url");
    if (origin && !listener_is_origin(server->listener, host, origin) &&
        g_strcmp0(origin, server->origin) != 0)
        return exchange_turn_away(exchange, STATUS_FORBIDDEN,
                                  "pages of other sites may not call this server");
    return true;
}

static bool exchange_find_route(Exchange *exchange)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(exchange->request));
    bool posted = evhttp_request_get_command(exchange->request) == EVHTTP_REQ_POST;
    const char *other = NULL;
    for (const ApiRoute *route = routes; path && route->path; route++) {
        g_clear_pointer(&exchange->subject, g_free);
        if (!route_matches(route, path, &exchange->subject))
            continue;
        other = route->method;
        if (g_str_equal(route->method, posted ? "POST" : "GET")) {
            exchange->route = route;
            return true;
        }
    }
    if (!other)
        return exchange_turn_away(exchange, STATUS_NOT_FOUND, "no such route; see /openapi.json");
    exchange_set_header(exchange, "Allow", other);
    return exchange_turn_away(exchange, STATUS_WRONG_METHOD, "this route has another method");
}

static Bearer server_identify(Server *server, const char *token)
{
    g_autoptr(GError) flaw = NULL;
    Bearer bearer = tokens_identify(server->tokens, token, &flaw);
    if (flaw && g_strcmp0(flaw->message, server->tokens_flaw) != 0)
        server_log(server, "%s", flaw->message);
    g_free(server->tokens_flaw);
    server->tokens_flaw = flaw ? g_strdup(flaw->message) : NULL;
    return bearer;
}

static bool exchange_check_token(Exchange *exchange)
{
    static const char scheme[] = "Bearer ";
    if (exchange->route->role == ROLE_NONE)
        return true;
    const char *header = exchange_header(exchange, "Authorization");
    if (!header || g_ascii_strncasecmp(header, scheme, strlen(scheme)) != 0)
        return exchange_turn_away(exchange, STATUS_UNAUTHORIZED,
                                  "this needs the header Authorization: Bearer TOKEN");
    const char *token = header + strlen(scheme);
    exchange->bearer = server_identify(exchange->server, token + strspn(token, " "));
    if (exchange->bearer.role == ROLE_NONE)
        return exchange_turn_away(exchange, STATUS_UNAUTHORIZED, "the server has no such token");
    return exchange->bearer.role >= exchange->route->role ||
           exchange_turn_away(exchange, STATUS_FORBIDDEN, "this needs an operator's token");
}

/* A form cannot send this type, and a script of another site must ask first. */
static bool exchange_check_type(Exchange *exchange)
{
    const char *type = exchange_header(exchange, "Content-Type");
    return g_str_equal(exchange->route->method, "GET") ||
           (type && g_regex_match_simple("^" JSON_TYPE "\\s*(;|\\z)", type,
                                         G_REGEX_CASELESS | G_REGEX_RAW, 0)) ||
           exchange_turn_away(exchange, STATUS_WRONG_TYPE,
                              "a POST needs the header Content-Type: " JSON_TYPE);
}

static bool exchange_check_room(Exchange *exchange)
{
    const Server *server = exchange->server;
    if (exchange->route->urgent)
        return true;
    if (server->stopping && launcher_is_idle(server->launcher))
        return exchange_turn_away(exchange, STATUS_BUSY, "the server is stopping");
    return server->pending <= ORDINARY_MAX_PENDING ||
           exchange_turn_away(exchange, STATUS_BUSY, "too many requests are waiting");
}

void routes_dispatch(void *server, Request *request)
{
    Exchange *exchange = exchange_new(server, request);
    if (!exchange_check_site(exchange) || !exchange_find_route(exchange) ||
        !exchange_check_token(exchange) || !exchange_check_type(exchange) ||
        !exchange_check_room(exchange))
        return;
    g_autoptr(GError) error = NULL;
    if (!exchange_read_input(exchange, &error)) {
        exchange_fail(exchange, STATUS_INVALID, error->message);
        return;
    }
    if (exchange->route->role == ROLE_OPERATOR)
        server_log(server, "%s: POST %s", exchange->bearer.name,
                   evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)));
    exchange->route->handle(exchange);
}
