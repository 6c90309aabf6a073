#include "common/endpoint.h"

#include <arpa/inet.h>

#define ADDRESS_BITS 128
#define MAPPED_BITS 96
#define LONGEST_HOST_NAME 253

static bool ports_read(const char *text, PortRange *ports, GError **error)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    guint64 low, high;
    if (!ends[0] ||
        !g_ascii_string_to_unsigned(g_strstrip(ends[0]), 10, 1, UINT16_MAX, &low, NULL) ||
        !g_ascii_string_to_unsigned(ends[1] ? g_strstrip(ends[1]) : ends[0], 10, 1, UINT16_MAX,
                                    &high, NULL))
        return raise_error(error, ERROR_INVALID,
                           "'%s' is not a port from 1 to 65535, or a range such as 8000-8100",
                           text);
    if (low > high)
        return raise_error(error, ERROR_INVALID, "the range '%s' must start at its lower end",
                           text);
    *ports = (PortRange){low, high};
    return true;
}

static bool ports_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                        GError **error)
{
    const char *text = node_scalar(node, error);
    return text && (ports_read(text + (*text == ':'), value, error) || node_locate(error, node));
}

static char *ports_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    const PortRange *ports = value;
    return ports->low == ports->high ? g_strdup_printf("%u", ports->low)
                                     : g_strdup_printf("%u-%u", ports->low, ports->high);
}

const ParamType param_ports = {"PORT", sizeof(PortRange), ports_parse, ports_format, NULL};

char *address_format(const struct in6_addr *address)
{
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(address))
        return g_strdup(inet_ntop(AF_INET, &address->s6_addr32[3], text, sizeof text));
    return g_strdup(inet_ntop(AF_INET6, address, text, sizeof text));
}

static bool is_ipv6(const char *text, size_t length)
{
    g_autofree char *copy = g_strndup(text, length);
    struct in6_addr address;
    return inet_pton(AF_INET6, copy, &address) == 1;
}

static bool host_name_read(const char *text, Peer *peer, GError **error)
{
    if (strspn(text, "0123456789") == strlen(text))
        return raise_error(error, ERROR_INVALID, "a port alone is written \":%s\"", text);
    /* The last label starts with a letter, so a mistyped address is never looked up as a name. */
    const char *pattern =
        "^([\\w-]{1,63}\\.)*(?!0x[[:xdigit:]]*\\.?$)(?![\\d-]*\\.?$)[\\w-]{1,63}\\.?\\z";
    g_autofree char *ascii = strlen(text) <= LONGEST_HOST_NAME ? g_hostname_to_ascii(text) : NULL;
    if (!ascii || !g_regex_match_simple(pattern, ascii, G_REGEX_RAW, 0))
        return raise_error(error, ERROR_INVALID, "'%s' is not an address, a CIDR or a host name",
                           text);
    peer->host = g_steal_pointer(&ascii);
    peer->prefix = ADDRESS_BITS;
    return true;
}

static bool prefix_read(const char *text, unsigned skipped, Peer *peer, GError **error)
{
    guint64 bits = ADDRESS_BITS - skipped;
    if (text && !g_ascii_string_to_unsigned(text, 10, 0, bits, &bits, NULL))
        return raise_error(error, ERROR_INVALID, "'/%s' is not a prefix length from 0 to %u", text,
                           ADDRESS_BITS - skipped);
    peer->prefix = skipped + bits;
    for (unsigned bit = peer->prefix; bit < ADDRESS_BITS; bit++)
        peer->address.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
    return true;
}

static bool host_read(const char *text, Peer *peer, GError **error)
{
    const char *slash = strchr(text, '/');
    const char *prefix = slash ? slash + 1 : NULL;
    g_autofree char *address = g_strndup(text, strcspn(text, "/"));
    if (inet_pton(AF_INET6, address, &peer->address) == 1)
        return prefix_read(prefix, 0, peer, error);
    if (inet_pton(AF_INET, address, &peer->address.s6_addr32[3]) != 1)
        return host_name_read(text, peer, error);
    peer->address.s6_addr16[5] = UINT16_MAX;
    return prefix_read(prefix, MAPPED_BITS, peer, error);
}

/* Takes `[address]`, `[address/prefix]` and `[address]/prefix`, each perhaps with ports. */
static bool bracketed_split(const char *text, char **host, const char **ports, GError **error)
{
    const char *close = strchr(text, ']');
    if (!close || !is_ipv6(text + 1, strcspn(text + 1, "/]")) || !strchr("/:", close[1]))
        return raise_error(error, ERROR_INVALID,
                           "'%s' is not an IPv6 address in brackets, such as [::1]:80", text);
    *ports = strchr(close, ':');
    *host = g_strdup_printf("%.*s%.*s", (int)(close - text - 1), text + 1,
                            (int)strcspn(close + 1, ":"), close + 1);
    return true;
}

/* `*ports` is left at the colon, or NULL. */
static bool peer_split(const char *text, char **host, const char **ports, GError **error)
{
    if (*text == '[')
        return bracketed_split(text, host, ports, error);
    const char *last = strrchr(text, ':');
    const char *slash = strchr(text, '/');
    bool one_colon = last == strchr(text, ':');
    if (!one_colon && !slash && is_ipv6(text, last - text) &&
        strspn(last + 1, "0123456789-") == strlen(last + 1))
        return raise_error(error, ERROR_INVALID,
                           "'%s' may or may not end in a port: write \"[%.*s]%s\" or \"[%s]\", "
                           "with the quotes",
                           text, (int)(last - text), text, last, text);
    *ports = one_colon || (slash && slash < last) ? last : NULL;
    *host = *ports ? g_strndup(text, *ports - text) : g_strdup(text);
    return true;
}

static bool peer_read(const char *text, Peer *peer, GError **error)
{
    g_autofree char *host = NULL;
    const char *ports = NULL;
    if (!*text)
        return raise_error(error, ERROR_INVALID, "expected an address, a host name or :PORT");
    if (strstr(text, "://"))
        return raise_error(error, ERROR_INVALID, "'%s' is a URL; a peer is only HOST:PORT", text);
    if (strchr(text, ','))
        return raise_error(error, ERROR_INVALID, "'%s' has a comma; give several peers as a list",
                           text);
    peer->ports = (PortRange){0, UINT16_MAX};
    if (!peer_split(text, &host, &ports, error) || (*host && !host_read(host, peer, error)))
        return false;
    if (!*host)
        peer->address.s6_addr16[5] = UINT16_MAX;
    return !ports || ports_read(ports + 1, &peer->ports, error);
}

static bool peer_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                       GError **error)
{
    g_autofree char *text = g_strdup(node_scalar(node, error));
    return text && (peer_read(g_strstrip(text), value, error) || node_locate(error, node));
}

static char *host_format(const Peer *peer)
{
    if (peer->host)
        return g_strdup(peer->host);
    bool mapped = IN6_IS_ADDR_V4MAPPED(&peer->address);
    if (peer->prefix == 0 && mapped)
        return g_strdup("");
    g_autofree char *address = address_format(&peer->address);
    GString *text = g_string_new(address);
    if (peer->prefix < ADDRESS_BITS)
        g_string_append_printf(text, "/%u", peer->prefix - (mapped ? MAPPED_BITS : 0));
    if (!mapped)
        g_string_append_c(g_string_prepend_c(text, '['), ']');
    return g_string_free(text, FALSE);
}

static char *peer_format(const Param *param, const void *value)
{
    const Peer *peer = value;
    bool has_ports = peer->ports.low > 0;
    g_autofree char *host = host_format(peer);
    g_autofree char *ports = ports_format(param, &peer->ports);
    return has_ports ? g_strconcat(host, ":", ports, NULL) : g_steal_pointer(&host);
}

static void peer_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    g_clear_pointer(&((Peer *)value)->host, g_free);
}

const ParamType param_peer = {"PEER", sizeof(Peer), peer_parse, peer_format, peer_clear};
