#include "tests/unit/probes/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <netinet/in.h>
#include <signal.h>

#include "tests/unit/probes/recorder.h"

static void client_on_written(struct bufferevent *client, void *data)
{
    Server *server = data;
    const char flood[16384] = {0};
    if (server->habit == THEN_FLOOD)
        bufferevent_write(client, flood, sizeof flood);
    if (server->habit == THEN_RESET)
        setsockopt(bufferevent_getfd(client), SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    if (server->habit == THEN_RESET || server->habit == THEN_CLOSE)
        g_hash_table_remove(server->clients, client);
}

/* libcurl writes a small request in one piece. */
static void client_on_read(struct bufferevent *client, void *data)
{
    Server *server = data;
    char request[4096];
    size_t length = bufferevent_read(client, request, sizeof request);
    g_string_append_len(g_string_truncate(server->received, 0), request, (gssize)length);
    server->requests++;
    if (*server->reply)
        bufferevent_write(client, server->reply, strlen(server->reply));
    else
        client_on_written(client, server);
}

static void client_on_end(struct bufferevent *client, G_GNUC_UNUSED short events, void *data)
{
    Server *server = data;
    g_hash_table_remove(server->clients, client);
}

static void server_accept(evutil_socket_t fd, G_GNUC_UNUSED short events, void *data)
{
    Server *server = data;
    int accepted = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    assert_true(accepted >= 0);
    struct bufferevent *client =
        bufferevent_socket_new(event_get_base(server->listener), accepted, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(client, client_on_read, client_on_written, client_on_end, server);
    bufferevent_enable(client, EV_READ);
    g_hash_table_add(server->clients, client);
    server->connections++;
}

Server *server_new(Loop *loop, const char *reply, ServerHabit habit)
{
    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    g_assert(fd >= 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(listen(fd, SOMAXCONN), 0);

    Server *server = g_new0(Server, 1);
    *server = (Server){reply, habit, ntohs(address.sin_port), .received = g_string_new(NULL)};
    server->clients = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)bufferevent_free, NULL);
    server->listener = event_new(loop, fd, EV_READ | EV_PERSIST, server_accept, server);
    event_add(server->listener, NULL);
    return server;
}

void server_free(Server *server)
{
    auto_fd fd = event_get_fd(server->listener);
    event_free(server->listener);
    g_hash_table_unref(server->clients);
    g_string_free(server->received, true);
    g_free(server);
}
