#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>

#include "common/protocol.h"
#include "controller/serve/api.h"

#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "              \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

static const char *const guards[][2] = {
    {"Content-Security-Policy", PAGE_POLICY},
    {"X-Content-Type-Options", "nosniff"},
    {"X-Frame-Options", "DENY"},
    {"Cache-Control", "no-store"},
    {"Referrer-Policy", "same-origin"}, /* with none at all, a page's own Origin can be "null" */
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
};

Exchange *exchange_new(Server *server, Request *request)
{
    Exchange *exchange = g_new(Exchange, 1);
    *exchange = (Exchange){server, request, .input = {.after = -1}};
    server->pending++;
    for (size_t i = 0; i < G_N_ELEMENTS(guards); i++)
        exchange_set_header(exchange, guards[i][0], guards[i][1]);
    return exchange;
}

static void exchange_free(Exchange *exchange)
{
    exchange->server->pending--;
    if (exchange->route && exchange->route->input)
        params_clear(exchange->route->input, &exchange->input);
    worker_free(exchange->worker);
    json_decref(exchange->reply);
    if (exchange->text)
        g_string_free(exchange->text, true);
    g_free(exchange->subject);
    g_free(exchange);
}

const char *exchange_header(const Exchange *exchange, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(exchange->request), name);
}

void exchange_set_header(const Exchange *exchange, const char *name, const char *value)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(exchange->request);
    evhttp_remove_header(headers, name);
    evhttp_add_header(headers, name, value);
}

/* An empty value, as a form sends for a field that was left alone, counts as none. */
static Node *request_read_query(Request *request, GError **error)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq pairs;
    if (evhttp_parse_query_str(query ? query : "", &pairs) < 0) {
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "a query is NAME=VALUE, joined by &");
        return NULL;
    }
    Node *map = node_new_map();
    for (const struct evkeyval *pair = pairs.tqh_first; pair; pair = pair->next.tqe_next) {
        g_autofree char *key = g_utf8_make_valid(pair->key, -1);
        g_autofree char *value = g_utf8_make_valid(pair->value, -1);
        if (*value)
            node_set(map, key, node_new_scalar(value));
    }
    evhttp_clear_headers(&pairs);
    return map;
}

static Node *request_read_body(Request *request, GError **error)
{
    struct evbuffer *buffer = evhttp_request_get_input_buffer(request);
    size_t length = evbuffer_get_length(buffer);
    json_error_t flaw;
    g_autoptr(json_t) body = length ? json_loadb((const char *)evbuffer_pullup(buffer, -1), length,
                                                 JSON_REJECT_DUPLICATES, &flaw)
                                    : json_object();
    if (!json_is_object(body)) {
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "the body is not a JSON object%s%s",
                    body ? "" : ": ", body ? "" : flaw.text);
        return NULL;
    }
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe (body, next, key, value) {
        if (json_is_null(value))
            json_object_del(body, key);
    }
    return node_from_json(body);
}

bool exchange_read_input(Exchange *exchange, GError **error)
{
    if (!exchange->route->input)
        return true;
    g_autoptr(Node) map = evhttp_request_get_command(exchange->request) == EVHTTP_REQ_POST
                              ? request_read_body(exchange->request, error)
                              : request_read_query(exchange->request, error);
    return map && params_load(map, exchange->route->input, &exchange->input, error);
}

void exchange_send(Exchange *exchange, Status status, const char *type, const void *body,
                   size_t length)
{
    exchange_set_header(exchange, "Content-Type", type);
    evbuffer_add(evhttp_request_get_output_buffer(exchange->request), body, length);
    listener_reply(exchange->server->listener, exchange->request, (int)status);
    exchange_free(exchange);
}

void exchange_answer(Exchange *exchange, Status status, json_t *reply)
{
    g_autofree char *text = json_dumps(reply, JSON_FORM);
    json_decref(reply);
    exchange_send(exchange, text ? status : STATUS_FAILED, JSON_TYPE, text,
                  text ? strlen(text) : 0);
}

static const char *status_code(Status status)
{
    switch (status) {
    case STATUS_UNAUTHORIZED:
        return "unauthorized";
    case STATUS_FORBIDDEN:
        return "forbidden";
    case STATUS_NOT_FOUND:
        return "not_found";
    case STATUS_REFUSED:
        return "refused";
    case STATUS_BUSY:
        return "busy";
    case STATUS_FAILED:
        return "failed";
    default:
        return "invalid";
    }
}

void exchange_fail(Exchange *exchange, Status status, const char *message)
{
    if (status == STATUS_UNAUTHORIZED)
        exchange_set_header(exchange, "WWW-Authenticate", "Bearer");
    exchange_answer(exchange, status,
                    json_pack("{s{ss so}}", "error", "code", status_code(status), "message",
                              json_text(message)));
}

void exchange_fail_by(Exchange *exchange, const GError *error, Status refusal)
{
    const Status statuses[] = {[ERROR_INVALID] = STATUS_INVALID,
                               [ERROR_REFUSED] = refusal,
                               [ERROR_FAILED] = STATUS_FAILED};
    exchange_fail(exchange, statuses[error_code(error)], error->message);
}

void exchange_conclude(void *data, const GError *error)
{
    Exchange *exchange = data;
    if (error)
        exchange_fail_by(exchange, error, STATUS_REFUSED);
    else
        exchange_answer(exchange, STATUS_OK, g_steal_pointer(&exchange->reply));
}

void exchange_work_alone(Exchange *exchange, Work work, WorkDone done)
{
    g_autoptr(GError) error = NULL;
    exchange->worker = worker_new(exchange->server->loop, &error);
    if (exchange->worker)
        worker_submit(exchange->worker, work, done, exchange);
    else
        exchange_fail(exchange, STATUS_FAILED, error->message);
}
