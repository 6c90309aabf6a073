/* The dialects that understand nothing: one passes bytes on, and one sees a client off. */
#include "injector/intercept/connection.h"

typedef struct {
    bool awaited; /* the client spoke last */
} Opaque;

static void opaque_advance(Connection *connection)
{
    Opaque *opaque = connection->state;
    Leg *client = &connection->client, *server = &connection->server;
    if (client->input.length || server->input.length)
        opaque->awaited = server->input.length == 0;
    leg_forward(client, server, client->input.length);
    leg_forward(server, client, server->input.length);
    leg_pass_end(client, server);
    leg_pass_end(server, client);
}

/* A guess: a protocol that ends an exchange with a word from the client seems busy until it is cut.
 */
static bool opaque_is_between(const Connection *connection)
{
    return !((const Opaque *)connection->state)->awaited;
}

const Dialect opaque_dialect = {sizeof(Opaque), .advance = opaque_advance,
                                .is_between = opaque_is_between};

/* To close with input unread would reset the connection, and the client might lose the reply. */
static void closing_advance(Connection *connection)
{
    Leg *client = &connection->client, *server = &connection->server;
    leg_consume(client, client->input.length);
    leg_consume(server, server->input.length);
    client->ending = true;
    server->ending = true;
    server->ended = true;
}

static bool closing_is_between(G_GNUC_UNUSED const Connection *connection)
{
    return true;
}

const Dialect closing_dialect = {.advance = closing_advance, .is_between = closing_is_between};
