#include "controller/fleet/setup/servers.h"

#include "controller/fleet/setup/issuer.h"
#include "controller/fleet/setup/setup.h"

#define DEFAULT_PORT 4222
#define ROUTE_PORT_OFFSET 2000
#define CLUSTER_SIZE 3

#define MAIN_TEXT                                                                                  \
    "# A server of a Squall fleet. Start it in this folder: nats-server -c " SERVER_MAIN_FILE "\n" \
    "server_name: \"squall-%u\"\n"                                                                 \
    "listen: \"%s\"\n"                                                                             \
    "# The longest message of Squall's protocol, with room for its envelope.\n"                    \
    "max_payload: 5MB\n"                                                                           \
    "ping_interval: \"20s\"\n"                                                                     \
    "jetstream {\n"                                                                                \
    "  store_dir: \"store\"\n"                                                                     \
    "}\n"                                                                                          \
    "tls {\n"                                                                                      \
    "  cert_file: \"server.pem\"\n"                                                                \
    "  key_file: \"server.pem\"\n"                                                                 \
    "  ca_file: \"authority.crt\"\n"                                                               \
    "  verify_and_map: true\n"                                                                     \
    "  timeout: 10\n"                                                                              \
    "}\n"                                                                                          \
    "include \"" SERVER_USERS_FILE "\"\n"

#define CLUSTER_TEXT                                                                               \
    "cluster {\n"                                                                                  \
    "  name: \"squall\"\n"                                                                         \
    "  listen: \"%s\"\n"                                                                           \
    "  no_advertise: true\n"                                                                       \
    "  # Routes have an authority of their own, which certifies only the servers.\n"               \
    "  tls {\n"                                                                                    \
    "    cert_file: \"route.pem\"\n"                                                               \
    "    key_file: \"route.pem\"\n"                                                                \
    "    ca_file: \"route-authority.crt\"\n"                                                       \
    "    timeout: 10\n"                                                                            \
    "  }\n"                                                                                        \
    "  routes: [\n%s  ]\n"                                                                         \
    "}\n"

#define HOST_USER_TEXT                                                                             \
    "    {user: \"%s\", permissions: {subscribe: \"" SUBJECT_TO_HOST                               \
    "\", publish: \"" SUBJECT_FROM_HOST ".>\"}}\n"

static char *server_address(const Peer *server)
{
    return server->host ? g_strdup(server->host) : address_format(&server->address);
}

static unsigned server_port(const Peer *server, bool route)
{
    return (server->ports.low ?: DEFAULT_PORT) + (route ? ROUTE_PORT_OFFSET : 0);
}

static char *server_endpoint(const Peer *server, bool route)
{
    g_autofree char *address = server_address(server);
    return g_strdup_printf(strchr(address, ':') ? "[%s]:%u" : "%s:%u", address,
                           server_port(server, route));
}

/* The address that others dial may be a balancer's or a NAT's, so it is not the one to bind. */
static char *server_listener(const Peer *server, bool route)
{
    g_autofree char *address = server_address(server);
    bool loopback = g_str_equal(address, "localhost") || g_str_equal(address, "::1") ||
                    (!server->host && g_str_has_prefix(address, "127."));
    return loopback ? server_endpoint(server, route)
                    : g_strdup_printf("0.0.0.0:%u", server_port(server, route));
}

static bool server_check(const Peer *server, bool clustered, GHashTable *taken, GError **error)
{
    g_autofree char *address = server_address(server);
    if (server->prefix < 8 * sizeof server->address || g_str_equal(address, "0.0.0.0") ||
        g_str_equal(address, "::") ||
        (server->ports.low && server->ports.low != server->ports.high))
        return raise_error(error, ERROR_INVALID,
                           "--server takes the one address or name at which hosts reach a server, "
                           "and perhaps one port");
    if (server_port(server, clustered) > UINT16_MAX)
        return raise_error(error, ERROR_INVALID,
                           "the port %u is too high: a cluster also uses the one %d above it",
                           server_port(server, false), ROUTE_PORT_OFFSET);
    for (int route = 0; route <= clustered; route++) {
        g_autofree char *endpoint = server_endpoint(server, route);
        if (!g_hash_table_add(taken, g_ascii_strdown(endpoint, -1)))
            return raise_error(error, ERROR_INVALID,
                               "two servers would use %s; each takes its port and the one %d above",
                               endpoint, ROUTE_PORT_OFFSET);
    }
    return true;
}

static void text_clear(void *text)
{
    g_free(*(char **)text);
}

GArray *servers_check(const GArray *servers, GError **error)
{
    if (!servers || (servers->len != 1 && servers->len != CLUSTER_SIZE)) {
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID,
                    "give --server ADDRESS[:PORT] once, or three times for a cluster");
        return NULL;
    }
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) urls = g_array_new(false, false, sizeof(char *));
    g_array_set_clear_func(urls, text_clear);
    ARRAY_FOREACH (const Peer, server, servers) {
        if (!server_check(server, servers->len > 1, taken, error))
            return NULL;
        g_autofree char *endpoint = server_endpoint(server, false);
        char *url = g_strconcat("tls://", endpoint, NULL);
        g_array_append_val(urls, url);
    }
    return g_steal_pointer(&urls);
}

static char *server_configuration(const GArray *servers, unsigned index)
{
    const Peer *server = &g_array_index(servers, Peer, index);
    g_autofree char *listener = server_listener(server, false);
    GString *text = g_string_new(NULL);
    g_string_printf(text, MAIN_TEXT, index + 1, listener);
    g_autoptr(GString) routes = g_string_new(NULL);
    ARRAY_FOREACH (const Peer, other, servers) {
        g_autofree char *endpoint = server_endpoint(other, true);
        if (other != server)
            g_string_append_printf(routes, "    \"nats://%s\"\n", endpoint);
    }
    g_autofree char *route_listener = server_listener(server, true);
    if (routes->len > 0)
        g_string_append_printf(text, CLUSTER_TEXT, route_listener, routes->str);
    return g_string_free(text, FALSE);
}

static bool server_file_write(const FleetFolder *folder, unsigned index, const char *file,
                              const char *text, GError **error)
{
    g_autofree char *home = g_strdup_printf(FLEET_SERVERS_FOLDER "/%u", index + 1);
    g_autofree char *name = g_build_filename(home, file, NULL);
    int mode = g_str_has_suffix(file, ".pem") ? MODE_SECRET : MODE_PUBLIC;
    return fleet_folder_make(folder, home, error) &&
           fleet_folder_write(folder, name, text, mode, error);
}

/* What a server shows on one of its ports, and whom it trusts there. */
typedef struct {
    const char *own_file, *authority_file, *purposes;
} Port;

static bool servers_certify(const FleetFolder *folder, const GArray *servers, const Signer *issuer,
                            Port port, GError **error)
{
    g_autofree char *authority = issuer_export(issuer, false);
    for (unsigned index = 0; index < servers->len; index++) {
        g_autofree char *address = server_address(&g_array_index(servers, Peer, index));
        g_autofree char *own = issuer_certify_server(issuer, address, port.purposes, error);
        if (!own || !server_file_write(folder, index, port.own_file, own, error) ||
            !server_file_write(folder, index, port.authority_file, authority, error))
            return false;
    }
    return true;
}

bool servers_write(const FleetFolder *folder, const GArray *servers, const Signer *issuer,
                   GError **error)
{
    static const Port clients = {"server.pem", "authority.crt", "serverAuth"};
    static const Port routes = {"route.pem", "route-authority.crt", "serverAuth,clientAuth"};
    for (unsigned index = 0; index < servers->len; index++) {
        g_autofree char *text = server_configuration(servers, index);
        if (!server_file_write(folder, index, SERVER_MAIN_FILE, text, error))
            return false;
    }
    /* Its key is not kept, so nothing else can ever join the cluster. */
    g_auto(Signer) route_issuer = {0};
    return servers_certify(folder, servers, issuer, clients, error) &&
           (servers->len == 1 || (issuer_create(&route_issuer, "Squall routes", error) &&
                                  servers_certify(folder, servers, &route_issuer, routes, error)));
}

static char *users_format(const json_t *issued)
{
    GString *text = g_string_new("# Written by `squall fleet`: the controller, then each host.\n"
                                 "authorization {\n  timeout: 15\n  users: [\n");
    g_string_append_printf(text, "    {user: \"%s\"}\n",
                           json_string_value(json_object_get(issued, "controller")));
    const char *host;
    json_t *user;
    json_object_foreach (json_object_get(issued, "hosts"), host, user) {
        g_autofree char *token = subject_token(host);
        g_string_append_printf(text, HOST_USER_TEXT, json_string_value(user), token, token);
    }
    return g_string_free(g_string_append(text, "  ]\n}\n"), FALSE);
}

bool servers_admit(const FleetFolder *folder, unsigned count, const json_t *issued, GError **error)
{
    g_autofree char *record = json_dumps(issued, JSON_INDENT(1));
    g_autofree char *users = users_format(issued);
    bool written = fleet_folder_write(folder, FLEET_ISSUED_FILE, record, MODE_PUBLIC, error);
    for (unsigned index = 0; written && index < count; index++)
        written = server_file_write(folder, index, SERVER_USERS_FILE, users, error);
    return written;
}

static bool user_is_plain(const json_t *user)
{
    const char *name = json_string_value(user);
    return name && *name && !strpbrk(name, "\"\\\n");
}

static bool issued_is_sound(const json_t *issued)
{
    json_t *hosts = json_object_get(issued, "hosts"), *user;
    const char *host;
    json_object_foreach (hosts, host, user)
        if (!user_is_plain(user))
            return false;
    return json_is_object(hosts) && user_is_plain(json_object_get(issued, "controller"));
}

json_t *servers_load_issued(const FleetFolder *folder, GError **error)
{
    g_autofree char *path = fleet_folder_path(folder, FLEET_ISSUED_FILE);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, error))
        return NULL;
    g_autoptr(json_t) issued = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    if (issued_is_sound(issued))
        return g_steal_pointer(&issued);
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "%s is damaged; restore it from a copy", path);
    return NULL;
}
