#include "controller/serve/listener.h"

#include <arpa/inet.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

/* For a client to take one reply and send the whole of its next request. */
#define CLIENT_PATIENCE (60 * SECOND)
#define BACKLOG 128

struct Listener {
    Loop *loop;
    struct evhttp *http;
    SSL_CTX *tls; /* or NULL */
    bool loopback;
    char *url;
    RequestHandler handle;
    void *context;
    GHashTable *clients; /* struct evhttp_connection to Client */

    /* evhttp tells only of a new stream, before it has made a connection of that. */
    struct bufferevent *newcomer;
    Event *arrival;
};

typedef struct {
    struct evhttp_connection *connection;
    Instant due; /* NEVER while its request is being served */
    Event *overdue;
} Client;

static void client_free(void *data)
{
    Client *client = data;
    event_free(client->overdue);
    g_free(client);
}

static void client_set_due(Client *client, Instant due)
{
    client->due = due;
    timer_set(client->overdue, due);
}

static void client_on_overdue(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                              void *client)
{
    evhttp_connection_free(((Client *)client)->connection);
}

static void listener_on_closed(struct evhttp_connection *connection, void *listener)
{
    g_hash_table_remove(((Listener *)listener)->clients, connection);
}

/* The longest wait gives way, so that idle connections cannot keep a halt out. */
static void listener_evict(const Listener *listener)
{
    const Client *oldest = NULL;
    GHashTableIter each;
    g_hash_table_iter_init(&each, listener->clients);
    for (void *client = NULL; g_hash_table_iter_next(&each, NULL, &client);)
        if (((Client *)client)->due < (oldest ? oldest->due : NEVER))
            oldest = client;
    if (oldest)
        evhttp_connection_free(oldest->connection);
}

/* The connection is the argument of the stream's callbacks, unless it has already been freed. */
static void listener_adopt(Listener *listener)
{
    if (!listener->newcomer)
        return;
    void *connection = NULL;
    bufferevent_getcb(listener->newcomer, NULL, NULL, NULL, &connection);
    bufferevent_decref(g_steal_pointer(&listener->newcomer));
    if (!connection)
        return;
    Client *client = g_new(Client, 1);
    *client =
        (Client){connection, .overdue = evtimer_new(listener->loop, client_on_overdue, client)};
    client_set_due(client, clock_now() + CLIENT_PATIENCE);
    g_hash_table_insert(listener->clients, connection, client);
    evhttp_connection_set_closecb(connection, listener_on_closed, listener);
    if (g_hash_table_size(listener->clients) > LISTENER_MAX_CONNECTIONS)
        listener_evict(listener);
}

static void listener_on_arrival(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                                void *listener)
{
    listener_adopt(listener);
}

static struct bufferevent *listener_make_stream(Loop *loop, void *data)
{
    Listener *listener = data;
    listener_adopt(listener);
    struct bufferevent *stream =
        listener->tls
            ? bufferevent_openssl_socket_new(loop, -1, SSL_new(listener->tls),
                                             BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
            : bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!stream) /* evhttp would go on in plain text */
        g_error("no memory for a connection");
    /* evhttp goes on reading while it writes a reply. */
    bufferevent_setwatermark(stream, EV_READ, 0, 2 * LISTENER_MAX_BODY_BYTES);
    bufferevent_incref(stream);
    listener->newcomer = stream;
    event_active(listener->arrival, EV_TIMEOUT, 0);
    return stream;
}

static void listener_await(const Listener *listener, Request *request, Instant due)
{
    Client *client = g_hash_table_lookup(listener->clients, evhttp_request_get_connection(request));
    if (client)
        client_set_due(client, due);
}

static void listener_on_request(Request *request, void *data)
{
    Listener *listener = data;
    listener_await(listener, request, NEVER);
    listener->handle(listener->context, request);
}

void listener_reply(Listener *listener, Request *request, int status)
{
    listener_await(listener, request, clock_now() + CLIENT_PATIENCE);
    evhttp_send_reply(request, status, NULL, NULL);
}

static bool tls_fail(const char *what, const char *path, GError **error)
{
    unsigned long code = ERR_get_error();
    const char *cause =
        ERR_SYSTEM_ERROR(code) ? g_strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return raise_error(error, ERROR_INVALID, "cannot use %s as %s: %s", path, what,
                       cause ? cause : "unknown cause");
}

static bool listener_load_tls(Listener *listener, const Doorstep *doorstep, GError **error)
{
    const char *key = doorstep->key ? doorstep->key : doorstep->certificate;
    SSL_CTX *tls = listener->tls = SSL_CTX_new(TLS_server_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION) ||
        !SSL_CTX_use_certificate_chain_file(tls, doorstep->certificate))
        return tls_fail("a PEM certificate", doorstep->certificate, error);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_default_passwd_cb_userdata(tls, ""); /* or it would ask the terminal */
    return (SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) &&
            SSL_CTX_check_private_key(tls)) ||
           tls_fail("the certificate's key, in PEM with no password", key, error);
}

static bool address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

static bool peer_to_socket(const Peer *peer, struct sockaddr_in6 *socket, GError **error)
{
    bool any_port = peer->ports.low == 0;
    if ((peer->host && g_ascii_strcasecmp(peer->host, "localhost") != 0) ||
        (peer->prefix != 0 && peer->prefix != 128) ||
        (!any_port && peer->ports.low != peer->ports.high))
        return raise_error(error, ERROR_INVALID,
                           "--listen takes one address and port, such as 10.0.0.5:7447");
    *socket =
        (struct sockaddr_in6){AF_INET6, htons(any_port ? LISTENER_DEFAULT_PORT : peer->ports.low),
                              .sin6_addr = peer->address};
    if (peer->host)
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &socket->sin6_addr);
    return true;
}

static bool listener_bind(Listener *listener, const struct sockaddr_in6 *six, GError **error)
{
    struct sockaddr_in four = {AF_INET, six->sin6_port, .sin_addr = {six->sin6_addr.s6_addr32[3]}};
    bool mapped = IN6_IS_ADDR_V4MAPPED(&six->sin6_addr);
    g_autofree char *address = address_format(&six->sin6_addr);
    listener->url =
        g_strdup_printf(mapped ? "%s://%s:%u" : "%s://[%s]:%u", listener->tls ? "https" : "http",
                        address, ntohs(four.sin_port));
    struct evconnlistener *socket = evconnlistener_new_bind(
        listener->loop, NULL, NULL,
        LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, BACKLOG,
        mapped ? (const void *)&four : (const void *)six, mapped ? sizeof four : sizeof *six);
    if (!socket)
        return raise_error(error, ERROR_REFUSED, "cannot listen at %s: %s", listener->url,
                           g_strerror(errno));
    setsockopt(evconnlistener_get_fd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    evhttp_bind_listener(listener->http, socket);
    return true;
}

static bool listener_open(Listener *listener, const Doorstep *doorstep, GError **error)
{
    struct sockaddr_in6 socket;
    if (!peer_to_socket(&doorstep->address, &socket, error))
        return false;
    listener->loopback = address_is_loopback(&socket.sin6_addr);
    if (!doorstep->certificate && doorstep->key)
        return raise_error(error, ERROR_INVALID, "--key needs --certificate");
    if (!doorstep->certificate && !listener->loopback)
        return raise_error(error, ERROR_INVALID,
                           "off loopback, tokens would cross the network in plain text; give "
                           "--certificate and --key");
    return (!doorstep->certificate || listener_load_tls(listener, doorstep, error)) &&
           listener_bind(listener, &socket, error);
}

Listener *listener_new(Loop *loop, const Doorstep *doorstep, RequestHandler handle, void *context,
                       GError **error)
{
    Listener *listener = g_new(Listener, 1);
    *listener = (Listener){loop,
                           evhttp_new(loop),
                           .handle = handle,
                           .context = context,
                           .clients = g_hash_table_new_full(NULL, NULL, NULL, client_free),
                           .arrival = evtimer_new(loop, listener_on_arrival, listener)};
    evhttp_set_max_headers_size(listener->http, LISTENER_MAX_HEADER_BYTES);
    evhttp_set_max_body_size(listener->http, LISTENER_MAX_BODY_BYTES);
    evhttp_set_allowed_methods(listener->http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_bevcb(listener->http, listener_make_stream, listener);
    evhttp_set_gencb(listener->http, listener_on_request, listener);
    if (listener_open(listener, doorstep, error))
        return listener;
    listener_free(listener);
    return NULL;
}

void listener_free(Listener *listener)
{
    listener_adopt(listener);
    evhttp_free(listener->http);
    g_hash_table_unref(listener->clients);
    event_free(listener->arrival);
    SSL_CTX_free(listener->tls);
    g_free(listener->url);
    g_free(listener);
}

const char *listener_url(const Listener *listener)
{
    return listener->url;
}

/* With any port, since a tunnel may have another. */
bool listener_answers_to(const Listener *listener, const char *host)
{
    return !listener->loopback ||
           g_regex_match_simple("^(localhost|127(\\.\\d{1,3}){3}|\\[::1\\])(:\\d+)?\\z", host,
                                G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

bool listener_is_origin(const Listener *listener, const char *host, const char *origin)
{
    g_autofree char *own = g_strconcat(listener->tls ? "https://" : "http://", host, NULL);
    return g_ascii_strcasecmp(origin, own) == 0;
}
