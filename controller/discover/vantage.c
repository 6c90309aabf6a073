#include "controller/discover/vantage.h"

#include <inttypes.h>
#include <math.h>

#include "common/protocol.h"
#include "common/text.h"
#include "controller/discover/dependency.h"

#define LEAST_SUCCESS 60

/* A port is judged if it has this share of the busiest one's requests. */
#define LEAST_PORT_SHARE 0.1
#define MOST_PORTS 8

/* Requests a second. With fewer, it takes too long to see a hundred. */
#define AMPLE_RATE 2.5

Duration threshold_round(Duration value, Duration least, Duration most)
{
    const Duration grain = 10 * MILLISECOND;
    return CLAMP((value + grain - 1) / grain * grain, least, most);
}

static char *series_name(const char *series, size_t index)
{
    return index ? g_strdup_printf("%s%zu", series, index + 1) : g_strdup(series);
}

/* Declares the next variable of a series (`pid`, `pid2`), and returns a reference to it. */
static json_t *vantage_declare(Vantage *vantage, const char *series, size_t index, json_t *value)
{
    g_autofree char *name = series_name(series, index);
    json_object_set_new(vantage->vars, name, value);
    return json_sprintf("${%s}", name);
}

static void vantage_aim(Vantage *vantage, json_t *target)
{
    if (json_object_get(target, "everything") && json_object_size(target) == 1) {
        vantage->target = json_string("everything");
        return;
    }
    vantage->target = json_object();
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (target, key, value) {
        json_t *use = json_is_array(value) ? json_array()
                                           : vantage_declare(vantage, key, 0, json_incref(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            json_array_append_new(
                use, vantage_declare(vantage, key, i, json_incref(json_array_get(value, i))));
        json_object_set_new(vantage->target, key, use);
    }
}

static char *service_name(const json_t *findings, const json_t *target)
{
    static const char *const keys[] = {"unit", "container", "cgroup", "process", "netns"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *name = g_path_get_basename(message_text(target, keys[i]));
        if (json_object_get(target, keys[i]))
            return text_abridge(name, 64);
    }
    const char *first =
        json_string_value(json_array_get(json_object_get(findings, "processes"), 0));
    return text_abridge(first && !json_object_get(target, "everything") ? first : "host", 64);
}

/* Takes ownership of `subject`. */
static json_t *vantage_probe(const Vantage *vantage, const char *kind, json_t *subject, bool inside)
{
    return json_pack("{so ss ss sO*}", kind, subject, "rate", "${rate}", "timeout", "${timeout}",
                     "inside", inside ? vantage->target : NULL);
}

static json_t *vantage_probe_process(const Vantage *vantage)
{
    return vantage_probe(vantage, "process",
                         json_is_string(vantage->target) ? json_pack("{ss}", "everything", "true")
                                                         : json_incref(vantage->target),
                         false);
}

static double listener_rate(const json_t *listener)
{
    return json_number_value(json_object_get(listener, "rate"));
}

/* Where a client reaches it, or NULL unless it is TCP. */
static char *listener_address(const json_t *listener)
{
    const char *address = message_text(listener, "address");
    if (!g_str_equal(message_text(listener, "transport"), "tcp") ||
        !g_hostname_is_ip_address(address))
        return NULL;
    if (g_str_equal(address, "0.0.0.0") || g_str_equal(address, "::"))
        address = *address == ':' ? "::1" : "127.0.0.1";
    return finding_endpoint(listener, address);
}

/* The busiest that is TCP, or NULL. */
static const json_t *listener_choose(const json_t *listens)
{
    const json_t *best = NULL;
    double best_rate = -1;
    size_t index = 0;
    const json_t *listener = NULL;
    json_array_foreach (listens, index, listener) {
        g_autofree char *address = listener_address(listener);
        double rate = listener_rate(listener);
        if (address && rate > best_rate) {
            best = listener;
            best_rate = rate;
        }
    }
    return best;
}

/* A port is listed once for each of its addresses. */
static void vantage_watch_port(Vantage *vantage, const json_t *listener, GHashTable *watched)
{
    int64_t port = message_integer(listener, "port");
    size_t index = json_object_size(vantage->probes);
    if (index == MOST_PORTS || !g_hash_table_add(watched, GINT_TO_POINTER(port)))
        return;
    g_autofree char *name = series_name("service", index);
    json_t *use = vantage_declare(vantage, "port", index, json_sprintf("%" PRId64, port));
    json_object_set_new(vantage->probes, name,
                        json_pack("{s{sO so} ss}", "calls", "target", vantage->target, "port", use,
                                  "timeout", "${timeout}"));
    vantage->rate = index ? fmin(vantage->rate, listener_rate(listener)) : listener_rate(listener);
    if (!g_str_equal(message_text(listener, "protocol"), "http") ||
        json_is_true(json_object_get(listener, "guessed")))
        vantage->sight = SIGHT_ANSWERS;
}

static void vantage_watch_ports(Vantage *vantage, const json_t *listens, const json_t *busiest)
{
    g_autoptr(GHashTable) watched = g_hash_table_new(NULL, NULL);
    vantage->sight = SIGHT_STATUSES;
    vantage_watch_port(vantage, busiest, watched);
    for (size_t i = 0; i < json_array_size(listens); i++) {
        const json_t *listener = json_array_get(listens, i);
        if (g_str_equal(message_text(listener, "transport"), "tcp") &&
            listener_rate(listener) > LEAST_PORT_SHARE * listener_rate(busiest))
            vantage_watch_port(vantage, listener, watched);
    }
    if (vantage->rate < AMPLE_RATE)
        vantage->success = 95;
}

static bool vantage_improvise(Vantage *vantage, const json_t *findings, bool inside, GError **error)
{
    const json_t *listens = json_object_get(findings, "listens");
    const json_t *busiest = listener_choose(listens);
    if (!busiest && json_array_size(listens) > 0)
        return raise_error(error, ERROR_REFUSED,
                           "the target listens only on UDP or Unix sockets, where no draft could "
                           "see its requests fail; give --probe URL");
    if (!busiest) {
        vantage->sight = SIGHT_PROCESS;
        json_object_set_new(vantage->probes, "service", vantage_probe_process(vantage));
        return true;
    }
    vantage_watch_ports(vantage, listens, busiest);

    /* In a target of several namespaces, an address does not say whose port it is. */
    bool scattered = json_is_true(json_object_get(findings, "netns")) && !inside;
    g_autofree char *address = listener_address(busiest);
    vantage->door =
        scattered
            ? vantage_probe_process(vantage)
            : vantage_probe(vantage, "tcp",
                            vantage_declare(vantage, "address", 0, json_text(address)), inside);
    return true;
}

/* As if a request made one call to each dependency. The cap keeps a long poll from excusing all. */
static Duration latency_infer(const json_t *dependencies)
{
    Duration sum = 0;
    for (size_t i = 0; i < json_array_size(dependencies); i++)
        sum += finding_duration(json_array_get(dependencies, i), "p95");
    return MIN(sum, 500 * MILLISECOND);
}

/* Leaves room for twice the failures that were seen, and one point more. */
static bool vantage_set_success(Vantage *vantage, const json_t *probe, bool inside, GError **error)
{
    int64_t requests = message_integer(probe, "requests");
    int64_t failures = message_integer(probe, "failures");
    if (requests == 0)
        return raise_error(error, ERROR_REFUSED, "no request of --probe ended during the watch");
    vantage->success = 99 - (int)((200 * failures + requests - 1) / requests);
    return vantage->success >= LEAST_SUCCESS ||
           raise_error(error, ERROR_REFUSED,
                       "%" PRId64 " of %" PRId64 " requests of --probe failed (%s), so it cannot "
                       "tell a healthy service from a broken one%s",
                       failures, requests, message_text(probe, "failure"),
                       inside ? "; they were sent inside the target's network namespace, unlike "
                                "with --outside"
                              : "");
}

Vantage *vantage_choose(const json_t *findings, const DiscoveryOptions *options, GError **error)
{
    g_autoptr(Vantage) vantage = g_new(Vantage, 1);
    *vantage = (Vantage){.service = service_name(findings, options->target),
                         .vars = json_object(),
                         .probes = json_object(),
                         .rate = DISCOVERY_PROBE_RATE,
                         .success = 99};
    vantage_aim(vantage, options->target);
    bool inside = json_is_true(json_object_get(findings, "inside"));
    const json_t *probe = json_object_get(findings, "probe");
    if (options->url) {
        inside = inside && !options->outside;
        if (!vantage_set_success(vantage, probe, inside, error))
            return NULL;
        json_t *url = vantage_declare(vantage, "url", 0, json_text(options->url));
        json_object_set_new(vantage->probes, "service",
                            vantage_probe(vantage, "http", url, inside));
    } else if (!vantage_improvise(vantage, findings, inside, error)) {
        return NULL;
    }
    Duration usual = options->url ? finding_duration(probe, "p95")
                                  : latency_infer(json_object_get(findings, "dependencies"));
    vantage->steady_p95 = threshold_round(3 * usual, 100 * MILLISECOND, 15 * SECOND);
    vantage->fault_p95 = vantage->steady_p95 + 400 * MILLISECOND;
    return g_steal_pointer(&vantage);
}

void vantage_free(Vantage *vantage)
{
    g_free(vantage->service);
    json_decref(vantage->vars);
    json_decref(vantage->target);
    json_decref(vantage->probes);
    json_decref(vantage->door);
    g_free(vantage);
}

const char *vantage_caveat(const Vantage *vantage)
{
    static const char *const caveats[] = {
        [SIGHT_GIVEN] = "A pass speaks only for the URL that was given, and not for what its "
                        "replies say.",
        [SIGHT_STATUSES] = "The requests of real clients are judged, so run it under their load. A "
                           "pass speaks for their statuses and times on the ports in vars, and "
                           "not for what the replies say. Of 4xx, only 408 and 429 are failures.",
        [SIGHT_ANSWERS] = "The requests of real clients are judged, so run it under their load. "
                          "Errors cannot be read in this protocol, so a pass shows only that "
                          "clients were answered in time, even if every answer was an error. To "
                          "judge the answers, add a probe or draft again with --probe URL.",
        [SIGHT_PROCESS] = "No port is known, so a pass cannot show that the service did its work: "
                          "only that it stayed alive, and how it treated its calls. Add a probe of "
                          "that work, or draft again with --probe URL.",
    };
    return caveats[vantage->sight];
}

const char *vantage_staleness(const Vantage *vantage)
{
    return json_object_get(vantage->target, "pid")
               ? "The target is a pid, which goes stale when the service restarts and may then be "
                 "another program's. Set it anew, or name a unit, container or cgroup instead."
               : NULL;
}
