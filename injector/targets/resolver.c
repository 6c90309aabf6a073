#include "injector/targets/resolver.h"

#include <arpa/inet.h>
#include <event2/dns.h>

#include "common/loop.h"

/* The C library's limits. */
#define MOST_SERVERS 3
#define MOST_DOTS 15

/* A silent server costs their product, in seconds. */
#define QUESTION_TIMEOUT "1"
#define QUESTION_ATTEMPTS "2"

struct Resolver {
    const char *hosts;
    GPtrArray *servers;
    GStrv domains;
    unsigned dots; /* a name with this many is first tried as it stands */
};

/* The words of the next line, without its comment, or NULL at the end of the text. */
static GStrv words_read_line(const char **text)
{
    if (!**text)
        return NULL;
    g_autofree char *line = g_strndup(*text, strcspn(*text, "#;\n"));
    *text = strchrnul(*text, '\n');
    *text += **text == '\n';
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    char *rest = NULL;
    for (char *word = line; (word = strtok_r(word, " \t\r", &rest)); word = NULL)
        g_strv_builder_add(words, word);
    return g_strv_builder_end(words);
}

static void resolver_configure(Resolver *resolver, char **words)
{
    if (!words[0] || !words[1])
        return;
    if (g_str_equal(words[0], "nameserver") && resolver->servers->len < MOST_SERVERS) {
        g_ptr_array_add(resolver->servers, g_strdup(words[1]));
    } else if (g_str_equal(words[0], "search") || g_str_equal(words[0], "domain")) {
        g_strfreev(resolver->domains);
        resolver->domains = g_strdupv(words + 1);
    } else if (g_str_equal(words[0], "options")) {
        for (char **option = words + 1; *option; option++)
            if (g_str_has_prefix(*option, "ndots:"))
                resolver->dots = MIN(strtoul(*option + strlen("ndots:"), NULL, 10), MOST_DOTS);
    }
}

Resolver *resolver_new(const char *hosts, const char *resolv_conf)
{
    Resolver *resolver = g_new(Resolver, 1);
    *resolver = (Resolver){hosts, g_ptr_array_new_with_free_func(g_free), g_new0(char *, 1), 1};
    for (GStrv words; (words = words_read_line(&resolv_conf)); g_strfreev(words))
        resolver_configure(resolver, words);
    if (!resolver->servers->len)
        g_ptr_array_add(resolver->servers, g_strdup("127.0.0.1"));
    return resolver;
}

void resolver_free(Resolver *resolver)
{
    if (!resolver)
        return;
    g_ptr_array_unref(resolver->servers);
    g_strfreev(resolver->domains);
    g_free(resolver);
}

static void addresses_add_ipv4(GArray *addresses, const void *ipv4)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&mapped.s6_addr[12], ipv4, sizeof(struct in_addr));
    g_array_append_val(addresses, mapped);
}

static void addresses_add_text(GArray *addresses, const char *text)
{
    struct in6_addr address;
    if (inet_pton(AF_INET, text, &address) == 1)
        addresses_add_ipv4(addresses, &address);
    else if (inet_pton(AF_INET6, text, &address) == 1)
        g_array_append_val(addresses, address);
}

void hosts_visit(const char *hosts, HostVisitor visit, void *context)
{
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(struct in6_addr));
    for (GStrv words; (words = words_read_line(&hosts)); g_strfreev(words)) {
        g_array_set_size(addresses, 0);
        if (words[0])
            addresses_add_text(addresses, words[0]);
        for (char **alias = words + 1; addresses->len && *alias; alias++)
            visit(context, *alias, &g_array_index(addresses, struct in6_addr, 0));
    }
}

static void hosts_look_up(const char *hosts, const char *name, GArray *addresses)
{
    g_autofree char *bare =
        g_ascii_strdown(name, (gssize)strlen(name) - g_str_has_suffix(name, "."));
    if (g_str_equal(bare, "localhost") || g_str_has_suffix(bare, ".localhost")) {
        addresses_add_text(addresses, "127.0.0.1");
        addresses_add_text(addresses, "::1");
    }
    /* A file that blocks advertisers has a great many lines, so split them only if that may pay. */
    if (!strcasestr(hosts, bare))
        return;
    for (GStrv words; (words = words_read_line(&hosts)); g_strfreev(words))
        for (char **alias = words; *alias; alias++)
            if (alias != words && g_ascii_strcasecmp(*alias, bare) == 0)
                addresses_add_text(addresses, words[0]);
}

/* One name, put to one server, for both families. */
typedef struct {
    GArray *addresses;
    int outstanding;
    int failure; /* DNS_ERR_NONE, also if the server says that there is no such address */
} Question;

static void question_answer(int result, char type, int count, G_GNUC_UNUSED int ttl, void *records,
                            void *context)
{
    Question *question = context;
    question->outstanding--;
    if (result == DNS_ERR_NONE && type == DNS_IPv6_AAAA)
        g_array_append_vals(question->addresses, records, (unsigned)count);
    for (int i = 0; result == DNS_ERR_NONE && type == DNS_IPv4_A && i < count; i++)
        addresses_add_ipv4(question->addresses, (struct in_addr *)records + i);
    if (result != DNS_ERR_NONE && result != DNS_ERR_NOTEXIST && result != DNS_ERR_NODATA &&
        question->failure != DNS_ERR_TRUNCATED)
        question->failure = result;
}

static void log_ignore(G_GNUC_UNUSED int is_warning, G_GNUC_UNUSED const char *message)
{
}

static struct evdns_base *client_new(Loop *loop)
{
    static gsize silenced;
    if (g_once_init_enter(&silenced)) {
        evdns_set_log_fn(log_ignore);
        g_once_init_leave(&silenced, 1);
    }
    struct evdns_base *client = evdns_base_new(loop, 0);
    if (!client)
        g_error("cannot create a DNS client");
    evdns_base_set_option(client, "timeout", QUESTION_TIMEOUT);
    evdns_base_set_option(client, "attempts", QUESTION_ATTEMPTS);
    /* Some small servers answer in lower case, which evdns would take for a forgery. */
    evdns_base_set_option(client, "randomize-case", "0");
    return client;
}

/* evdns is given one server and one name at a time. Left to itself, it takes servers in rotation,
 * and may find each family's addresses under a different search domain. */
static int server_ask(const char *server, const char *name, GArray *addresses)
{
    g_autoptr(Loop) loop = loop_new();
    struct evdns_base *client = client_new(loop);
    Question question = {addresses, 0, DNS_ERR_NONE};
    if (evdns_base_nameserver_ip_add(client, server) == 0)
        question.outstanding =
            !!evdns_base_resolve_ipv4(client, name, DNS_NO_SEARCH, question_answer, &question) +
            !!evdns_base_resolve_ipv6(client, name, DNS_NO_SEARCH, question_answer, &question);
    else
        question.failure = DNS_ERR_UNKNOWN;
    while (question.outstanding && event_base_loop(loop, EVLOOP_ONCE) == 0)
        continue;
    evdns_base_free(client, 0);
    return question.failure;
}

/* The first server that gives an answer decides, even if that is "no such name". */
static int resolver_ask(const Resolver *resolver, const char *name, GArray *addresses)
{
    int failure = DNS_ERR_NONE;
    PTR_ARRAY_FOREACH (const char, server, resolver->servers) {
        failure = server_ask(server, name, addresses);
        if (addresses->len || failure == DNS_ERR_NONE || failure == DNS_ERR_TRUNCATED)
            break;
    }
    return failure;
}

static GPtrArray *resolver_list_spellings(const Resolver *resolver, const char *name)
{
    GPtrArray *spellings = g_ptr_array_new_with_free_func(g_free);
    for (char **domain = resolver->domains; *domain && !g_str_has_suffix(name, "."); domain++)
        if (!g_str_equal(*domain, "."))
            g_ptr_array_add(spellings, g_strjoin(".", name, *domain, NULL));
    unsigned dots = 0;
    for (const char *letter = name; *letter; letter++)
        dots += *letter == '.';
    g_ptr_array_insert(spellings, dots >= resolver->dots ? 0 : -1, g_strdup(name));
    return spellings;
}

static const char *failure_explain(int failure)
{
    switch (failure) {
    case DNS_ERR_NONE:
        return "neither the target's hosts file nor its name server knows it";
    case DNS_ERR_TIMEOUT:
        return "the target's name server does not answer";
    case DNS_ERR_TRUNCATED:
        return "it has more addresses than fit in one DNS packet, so give them as a CIDR";
    default:
        return "the target's name server failed or refused to look it up";
    }
}

GArray *resolver_look_up(Resolver *resolver, const char *name, GError **error)
{
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(struct in6_addr));
    hosts_look_up(resolver->hosts, name, addresses);
    g_autoptr(GPtrArray) spellings = resolver_list_spellings(resolver, name);
    int failure = DNS_ERR_NONE;
    PTR_ARRAY_FOREACH (const char, spelling, spellings) {
        if (addresses->len || failure == DNS_ERR_TIMEOUT || failure == DNS_ERR_TRUNCATED)
            break;
        int result = resolver_ask(resolver, spelling, addresses);
        failure = result == DNS_ERR_NONE ? failure : result;
    }
    if (addresses->len && failure != DNS_ERR_TRUNCATED)
        return g_steal_pointer(&addresses);
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "cannot resolve %s: %s", name,
                failure_explain(failure));
    return NULL;
}
