#include "injector/intercept/connection.h"

#include <bpf/bpf.h>
#include <netinet/tcp.h>

/* A client that has connected is about to speak, and would not try again if it were shut out. */
#define FIRST_WORD_PATIENCE SECOND

struct end connection_destination(const Connection *connection)
{
    const struct inquiry *inquiry = &connection->origin.arrival.inquiry;
    return inquiry->door ? end_local(&inquiry->ends) : end_peer(&inquiry->ends);
}

/* A client that chose its source address has kept it on its way to loopback. */
static bool socket_take_source(int fd, struct end source)
{
    SocketAddress address = end_to_address(&source, 0);
    address.ipv4.sin_port = 0;
    if (address.any.sa_family == AF_INET ? address.ipv4.sin_addr.s_addr == htonl(INADDR_LOOPBACK)
                                         : IN6_IS_ADDR_LOOPBACK(&address.ipv6.sin6_addr))
        return true;
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    return bind(fd, &address.any, sizeof address) == 0;
}

static int connection_dial(Connection *connection)
{
    const Origin *origin = &connection->origin;
    bool inbound = origin->arrival.inquiry.door;
    struct end server = connection_destination(connection);
    struct owner owner = origin_deputy(origin, inbound ? ROLE_TO_SERVER : ROLE_ONWARD);
    SocketAddress address = end_to_address(&server, owner.detour.device);
    auto_fd fd = outpost_socket(origin->outpost, address.any.sa_family, SOCK_STREAM, &owner);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        (!inbound && !socket_take_source(fd, connection->source)) ||
        (connect(fd, &address.any, sizeof address) < 0 && errno != EINPROGRESS))
        return -1;
    if (inbound && getsockname(fd, &address.any, &(socklen_t){sizeof address}) == 0) {
        struct end own = end_of_address(&address);
        connection->leg =
            leg_id(origin->arrival.inquiry.netns, end_hash(own.address, (uint16_t)own.port),
                   end_hash(server.address, (uint16_t)server.port));
    }
    return g_steal_fd(&fd);
}

/* The word that a leg leaves is still there if the server never took the connection. */
static void connection_hang_up(Connection *connection)
{
    const Network *network = connection->origin.interceptor->network;
    if (connection->leg && !connection->server.heard)
        bpf_map_delete_elem(bpf_map__fd(network->bpf->maps.legs), &connection->leg);
    leg_close(&connection->server);
}

static void connection_call(Connection *connection)
{
    leg_open(&connection->server, connection->origin.interceptor->loop, connection_dial(connection),
             connection_wake, connection);
    if (connection->server.ended)
        timer_set(connection->alarm, 0);
}

void connection_redial(Connection *connection)
{
    Cipher *cipher = connection->client.cipher ? cipher_renew(connection->server.cipher) : NULL;
    connection_hang_up(connection);
    connection_call(connection);
    if (cipher)
        leg_encipher(&connection->server, cipher, 0);
}

static bool connection_drop_dialect(Connection *connection, Outcome outcome)
{
    bool busy = connection->dialect->clear && connection->dialect->clear(connection, outcome);
    g_clear_pointer(&connection->state, g_free);
    return busy;
}

static void connection_take_dialect(Connection *connection, const Dialect *dialect)
{
    connection->dialect = dialect;
    connection->state = g_malloc0(dialect->state_size);
    if (dialect == &http1_dialect || dialect == &http2_dialect)
        origin_tell(&connection->origin, (struct sighting){.kind = SIGHTING_OPENED});
    else if (dialect == &opaque_dialect)
        origin_tell(&connection->origin, (struct sighting){.kind = SIGHTING_SHUT});
    if (dialect->start)
        dialect->start(connection);
}

static void connection_free(Connection *connection, Outcome outcome)
{
    if (!connection_drop_dialect(connection, outcome) && outcome == OUTCOME_CUT)
        origin_tally(&connection->origin, TALLY_CUT);
    if (connection->server.broken && !connection->server.heard)
        origin_tally(&connection->origin, TALLY_UNREACHABLE);
    connection_hang_up(connection);
    leg_close(&connection->client);
    event_free(connection->alarm);
    origin_leave(&connection->origin);
    g_free(connection);
}

void connection_become(Connection *connection, const Dialect *dialect)
{
    connection->next = dialect;
}

void connection_finish(Connection *connection)
{
    connection_become(connection, &closing_dialect);
    origin_drain(&connection->origin, NEVER);
}

/* How the calls end that the connection does not finish. */
static Outcome connection_blame(const Connection *connection)
{
    const Leg *client = &connection->client;
    bool left = client->deaf || client->broken || (client->ended && !connection->server.ended);
    return left ? OUTCOME_CLIENT_GAVE_UP : OUTCOME_SERVER_GAVE_UP;
}

/* True if that made room for a dialect that had stopped for want of it. */
static bool leg_flush_frees(Leg *leg)
{
    bool was_full = leg_is_full(leg);
    leg_flush(leg);
    return was_full && !leg_is_full(leg);
}

static void connection_advance(Connection *connection)
{
    for (bool again = true; again && !connection->aborted;) {
        connection->dialect->advance(connection);
        again = connection->next != NULL;
        if (again) {
            connection_drop_dialect(connection, connection_blame(connection));
            connection_take_dialect(connection, g_steal_pointer(&connection->next));
        } else {
            again = leg_flush_frees(&connection->server);
            again |= leg_flush_frees(&connection->client);
        }
    }
    leg_keep(&connection->client);
    leg_keep(&connection->server);
}

static bool connection_is_over(Connection *connection)
{
    Leg *client = &connection->client, *server = &connection->server;
    if (connection->aborted || client->deaf || (server->deaf && client->shut))
        client->resets = server->resets = true;
    return connection->aborted || client->deaf || (client->resets && client->shut) ||
           (server->resets && server->shut) || (client->shut && server->shut && client->ended);
}

void connection_wake(evutil_socket_t fd, short what, void *context)
{
    Connection *connection = context;
    Leg *client = &connection->client, *server = &connection->server;
    if (what & EV_READ) {
        leg_receive(fd == client->fd ? client : server, connection->origin.interceptor->buffer,
                    READ_SIZE);
        connection->active = clock_now();
    }
    connection_advance(connection);
    if (connection_is_over(connection)) {
        connection_free(connection, connection_blame(connection));
        return;
    }
    leg_watch(client, server);
    leg_watch(server, client);
}

static void connection_drain(Origin *origin)
{
    Connection *connection = (Connection *)origin;
    if (connection->alarm)
        event_active(connection->alarm, EV_TIMEOUT, 0);
}

static bool connection_is_spent(const Origin *origin, Instant now)
{
    const Connection *connection = (const Connection *)origin;
    bool fresh = !connection->client.heard && !connection->server.heard;
    Duration patience = now >= origin->deadline ? 0 : fresh ? FIRST_WORD_PATIENCE : QUIET;
    bool over = connection->server.ended && connection->client.shut;
    return now - connection->active >= patience &&
           (over || connection->dialect->is_between(connection)) &&
           leg_is_flushed(&connection->client) && leg_is_flushed(&connection->server);
}

static bool connection_is_opaque(const Origin *origin)
{
    return ((const Connection *)origin)->dialect == &opaque_dialect;
}

static void connection_close(Origin *origin, bool cut)
{
    Connection *connection = (Connection *)origin;
    Leg *legs[] = {&connection->client, &connection->server};
    for (size_t index = 0; index < G_N_ELEMENTS(legs); index++) {
        legs[index]->ending = true;
        legs[index]->resets = cut;
        leg_flush(legs[index]);
    }
    connection_free(connection, cut ? OUTCOME_CUT : OUTCOME_SERVER_GAVE_UP);
}

static const OriginMethods methods = {connection_drain, connection_is_spent, connection_is_opaque,
                                      connection_close};

/* The server is called at once, since in some protocols it speaks first. */
void connection_open(Interceptor *interceptor, Outpost *outpost, int fd,
                     const struct arrival *arrival, struct end source)
{
    Connection *connection = g_new0(Connection, 1);
    origin_enter(&connection->origin, &methods, interceptor, outpost, arrival);
    connection->source = source;
    connection->active = clock_now();
    connection->alarm = evtimer_new(interceptor->loop, connection_wake, connection);
    leg_open(&connection->client, interceptor->loop, fd, connection_wake, connection);
    connection_call(connection);
    connection_take_dialect(connection, &sniffing_dialect);
    connection_wake(fd, EV_READ, connection);
}
