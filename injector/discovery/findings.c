#include "injector/discovery/findings.h"

#include "common/endpoint.h"

/* That are listed for one name. */
#define MAX_ADDRESSES 64

typedef struct {
    char *peer;
    const char *host;
    struct contact contact; /* the first */
    json_t *addresses;
    struct tally tally;
    Usage usage;
    unsigned already_open;
} Dependency;

typedef struct {
    const Evidence *evidence;
    GPtrArray *list;    /* Dependency */
    GHashTable *by_key; /* the same, by transport and peer */
    GHashTable *seen;   /* a set of GBytes, each a struct contact */
} Gathering;

static const char *port_guess_protocol(uint16_t port)
{
    static const struct {
        uint16_t port;
        const char *protocol;
    } usual[] = {{22, "ssh"},          {25, "smtp"},        {53, "dns"},     {80, "http"},
                 {123, "ntp"},         {389, "ldap"},       {443, "tls"},    {514, "syslog"},
                 {587, "smtp"},        {1433, "mssql"},     {1883, "mqtt"},  {3306, "mysql"},
                 {4222, "nats"},       {5432, "postgres"},  {5672, "amqp"},  {6379, "redis"},
                 {6432, "postgres"},   {8000, "http"},      {8080, "http"},  {8125, "statsd"},
                 {8443, "tls"},        {9042, "cassandra"}, {9092, "kafka"}, {9200, "http"},
                 {11211, "memcached"}, {27017, "mongodb"},  {50051, "http2"}};
    for (size_t index = 0; index < G_N_ELEMENTS(usual); index++)
        if (usual[index].port == port)
            return usual[index].protocol;
    return NULL;
}

/* `port`, `transport`, `protocol` and `guessed`. */
static json_t *contact_describe(const struct contact *contact, unsigned language)
{
    static const char *const names[LANGUAGES] = {[LANGUAGE_HTTP2] = "http2",
                                                 [LANGUAGE_HTTP] = "http",
                                                 [LANGUAGE_POSTGRES] = "postgres",
                                                 [LANGUAGE_MYSQL] = "mysql",
                                                 [LANGUAGE_REDIS] = "redis",
                                                 [LANGUAGE_AMQP] = "amqp",
                                                 [LANGUAGE_MONGODB] = "mongodb",
                                                 [LANGUAGE_NATS] = "nats",
                                                 [LANGUAGE_SSH] = "ssh",
                                                 [LANGUAGE_DNS] = "dns",
                                                 [LANGUAGE_TLS] = "tls"};
    const char *protocol = language ? names[language] : port_guess_protocol(contact->port);
    return json_pack("{si ss ss? sb}", "port", contact->port, "transport",
                     contact->transport == IPPROTO_TCP ? "tcp" : "udp", "protocol", protocol,
                     "guessed", protocol && !language);
}

static struct in6_addr contact_address(const struct contact *contact)
{
    struct in6_addr address;
    memcpy(&address, contact->address, sizeof address);
    return address;
}

static void listens_add(json_t *listens, const Evidence *evidence, const struct contact *listener)
{
    struct contact port = {
        .port = listener->port, .transport = listener->transport, .served = true};
    struct tally tally = {0};
    ARRAY_FOREACH (const Contact, known, evidence->contacts)
        if (memcmp(&known->contact, &port, sizeof port) == 0)
            tally = known->tally;
    if (port.transport == IPPROTO_UDP && !tally.turns &&
        port.port >= evidence->before->first_ephemeral)
        return;
    struct in6_addr address = contact_address(listener);
    g_autofree char *text = address_format(&address);
    json_t *members =
        json_pack("{ss sI sf s[]}", "address", text, "connections",
                  (json_int_t)tally.connections + estate_count(evidence->before, &port), "rate",
                  (double)tally.turns / evidence->seconds, "paths");
    json_object_update_new(members, contact_describe(&port, tally.language));
    json_array_append_new(listens, members);
}

json_t *findings_list_listens(const Evidence *evidence)
{
    json_t *listens = json_array();
    g_autoptr(GHashTable) seen = bytes_table_new(NULL);
    const Estate *both[] = {evidence->before, evidence->after};
    for (size_t index = 0; index < G_N_ELEMENTS(both); index++) {
        ARRAY_FOREACH (const struct contact, listener, both[index]->listeners)
            if (g_hash_table_add(seen, g_bytes_new(listener, sizeof *listener)))
                listens_add(listens, evidence, listener);
        PTR_ARRAY_FOREACH (const char, path, both[index]->paths)
            if (g_hash_table_add(seen, g_bytes_new(path, strlen(path))))
                json_array_append_new(listens, json_pack("{ss si ss sn sb si sf s[]}", "address",
                                                         path, "port", 0, "transport", "unix",
                                                         "protocol", "guessed", false,
                                                         "connections", 0, "rate", 0.0, "paths"));
    }
    return listens;
}

static void dependency_free(void *data)
{
    Dependency *dependency = data;
    g_free(dependency->peer);
    json_decref(dependency->addresses);
    usage_clear(&dependency->usage);
    g_free(dependency);
}

/* The one that a contact is part of, which it joins if it has not yet. */
static Dependency *gathering_join(Gathering *gathering, const struct contact *contact,
                                  Instant dialled)
{
    const Evidence *evidence = gathering->evidence;
    struct in6_addr address = contact_address(contact);
    g_autofree char *text = address_format(&address);
    const char *host = directory_find(evidence->resolved, &address, dialled);
    if (!host)
        host = directory_find(evidence->hosts, &address, 0);
    g_autofree char *peer = !host && strchr(text, ':')
                                ? g_strdup_printf("[%s]:%u", text, contact->port)
                                : g_strdup_printf("%s:%u", host ? host : text, contact->port);
    g_autofree char *key = g_strdup_printf("%u %s", contact->transport, peer);
    Dependency *dependency = g_hash_table_lookup(gathering->by_key, key);
    if (!dependency) {
        dependency = g_new(Dependency, 1);
        *dependency =
            (Dependency){g_steal_pointer(&peer), host, *contact, .addresses = json_array()};
        g_ptr_array_add(gathering->list, dependency);
        g_hash_table_insert(gathering->by_key, g_steal_pointer(&key), dependency);
    }
    if (json_array_size(dependency->addresses) < MAX_ADDRESSES)
        json_array_append_new(dependency->addresses, json_string(text));
    dependency->already_open += estate_count(evidence->before, contact);
    g_hash_table_add(gathering->seen, g_bytes_new(contact, sizeof *contact));
    return dependency;
}

/* Only of DNS is it known that each datagram wants an answer. */
static void gathering_add_active(Gathering *gathering, const Contact *active)
{
    Dependency *dependency =
        gathering_join(gathering, &active->contact, (Instant)active->enrolment.at);
    const struct tally *tally = &active->tally;
    tally_add(&dependency->tally, tally);
    usage_merge(&dependency->usage, &gathering->evidence->ended[active->enrolment.slot]);
    usage_merge(&dependency->usage, &gathering->evidence->open[active->enrolment.slot]);
    if (active->contact.transport != IPPROTO_UDP)
        return;
    dependency->usage.calls += tally->turns;
    if (tally->language == LANGUAGE_DNS)
        dependency->usage.failures += tally->turns - MIN(tally->turns, tally->answers);
}

static void gathering_add_idle(Gathering *gathering, const Estate *estate)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, estate->connections);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        const struct contact *contact = g_bytes_get_data(key, NULL);
        if (!contact->served && !g_hash_table_contains(gathering->seen, key))
            gathering_join(gathering, contact, 0);
    }
}

static int dependency_compare(const void *one, const void *other)
{
    const Dependency *first = *(Dependency *const *)one, *second = *(Dependency *const *)other;
    if (first->usage.calls != second->usage.calls)
        return first->usage.calls > second->usage.calls ? -1 : 1;
    return strcmp(first->peer, second->peer);
}

static json_t *dependency_describe(Dependency *dependency, double seconds)
{
    json_t *members =
        json_pack("{ss ss? sO sI sI}", "peer", dependency->peer, "host", dependency->host,
                  "addresses", dependency->addresses, "connections",
                  (json_int_t)dependency->tally.connections + dependency->already_open,
                  "already_open", (json_int_t)dependency->already_open);
    json_object_update_new(members,
                           contact_describe(&dependency->contact, dependency->tally.language));
    usage_describe(&dependency->usage, seconds, members);
    return members;
}

static json_t *dependencies_describe(GPtrArray *list, double seconds, json_t *notes)
{
    g_ptr_array_sort(list, dependency_compare);
    if (list->len > MAX_DEPENDENCIES) {
        json_array_append_new(notes,
                              json_sprintf("Only the busiest %d of %u dependencies are listed.",
                                           MAX_DEPENDENCIES, list->len));
        g_ptr_array_set_size(list, MAX_DEPENDENCIES);
    }
    json_t *dependencies = json_array();
    bool sampled = false, nameless = false;
    PTR_ARRAY_FOREACH (Dependency, dependency, list) {
        json_array_append_new(dependencies, dependency_describe(dependency, seconds));
        sampled |= dependency->usage.sampled;
        nameless |= !dependency->host && dependency->already_open;
    }
    if (sampled)
        json_array_append_new(
            notes,
            json_string(
                "The figures of the busiest dependencies come from a sample of their calls."));
    if (nameless)
        json_array_append_new(
            notes,
            json_string(
                "A peer that was looked up before the watch began is shown by its address."));
    return dependencies;
}

json_t *findings_list_dependencies(const Evidence *evidence, json_t *notes)
{
    g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func(dependency_free);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) seen = bytes_table_new(NULL);
    Gathering gathering = {evidence, list, by_key, seen};
    ARRAY_FOREACH (const Contact, active, evidence->contacts)
        if (active->enrolment.slot && !active->contact.served)
            gathering_add_active(&gathering, active);
    gathering_add_idle(&gathering, evidence->before);
    gathering_add_idle(&gathering, evidence->after);
    return dependencies_describe(list, evidence->seconds, notes);
}
