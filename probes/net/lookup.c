#include "probes/net/lookup.h"

#include <netdb.h>

typedef struct {
    Peer peer;
    int fd;
} Lookup;

bool peer_require_single(Peer *peer, const Node *node, uint16_t default_port, GError **error)
{
    if (peer->ports.low == 0 && peer->ports.high == UINT16_MAX)
        peer->ports = (PortRange){default_port, default_port};
    if ((!peer->host && peer->prefix != 128) || peer->ports.low != peer->ports.high ||
        peer->ports.low == 0)
        return node_fail(error, node,
                         "expected one host and one port, such as 127.0.0.1:6379, db:5432 or "
                         "'[::1]:53'");
    return true;
}

char *peer_host(const Peer *peer)
{
    return peer->host ? g_strdup(peer->host) : address_format(&peer->address);
}

void peer_resolve(const Peer *peer, Addresses *addresses)
{
    g_autofree char *host = peer_host(peer);
    g_autofree char *port = g_strdup_printf("%u", peer->ports.low);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    errno = 0;
    int code = getaddrinfo(host, port, &hints, &found);
    *addresses = (Addresses){.starved = code == EAI_MEMORY ||
                                        (code != 0 && (errno == EMFILE || errno == ENFILE))};
    if (code != 0)
        return;
    for (const struct addrinfo *at = found; at && addresses->count < MAX_ADDRESSES;
         at = at->ai_next)
        memcpy(&addresses->items[addresses->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
}

static void lookup_free(Lookup *lookup)
{
    close(lookup->fd);
    g_free(lookup->peer.host);
    g_free(lookup);
}

static void *lookup_run(void *data)
{
    Lookup *lookup = data;
    Addresses addresses;
    peer_resolve(&lookup->peer, &addresses);
    send(lookup->fd, &addresses, sizeof addresses, MSG_NOSIGNAL);
    lookup_free(lookup);
    return NULL;
}

int lookup_start(const Peer *peer)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    auto_fd ours = ends[0];
    Lookup *lookup = g_new(Lookup, 1);
    *lookup = (Lookup){*peer, ends[1]};
    lookup->peer.host = g_strdup(peer->host);
    GThread *thread = g_thread_try_new("squall", lookup_run, lookup, NULL);
    if (!thread) {
        lookup_free(lookup);
        return -1;
    }
    g_thread_unref(thread);
    return g_steal_fd(&ours);
}

void lookup_read(int fd, Addresses *addresses)
{
    if (recv(fd, addresses, sizeof *addresses, MSG_DONTWAIT) != sizeof *addresses)
        *addresses = (Addresses){.starved = true};
}
