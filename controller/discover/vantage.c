#include "controller/discover/vantage.h"

#include <inttypes.h>

#include "common/protocol.h"
#include "common/text.h"
#include "controller/discover/dependency.h"

#define LEAST_SUCCESS 60

Duration threshold_round(Duration value, Duration least, Duration most)
{
    const Duration grain = 10 * MILLISECOND;
    return CLAMP((value + grain - 1) / grain * grain, least, most);
}

/* Declares the next variable of a series (`pid`, `pid2`), and returns a reference to it. */
static json_t *vantage_declare(Vantage *vantage, const char *series, size_t index, json_t *value)
{
    g_autofree char *name = index ? g_strdup_printf("%s%zu", series, index + 1) : g_strdup(series);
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
static void vantage_set_probe(Vantage *vantage, const char *kind, json_t *subject, bool inside)
{
    vantage->probe = json_pack("{so ss ss sO*}", kind, subject, "rate", "${rate}", "timeout",
                               "${timeout}", "inside", inside ? vantage->target : NULL);
}

static void vantage_set_url(Vantage *vantage, json_t *url, bool inside)
{
    vantage_set_probe(vantage, "http", vantage_declare(vantage, "url", 0, url), inside);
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
    return g_strdup_printf(strchr(address, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64, address,
                           message_integer(listener, "port"));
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
        double rate = json_number_value(json_object_get(listener, "rate"));
        if (address && rate > best_rate) {
            best = listener;
            best_rate = rate;
        }
    }
    return best;
}

static Sight vantage_improvise(Vantage *vantage, const json_t *findings, bool inside)
{
    /* In a target of several namespaces, an address does not say whose port it is. */
    bool scattered = json_is_true(json_object_get(findings, "netns")) && !inside;
    const json_t *listener = listener_choose(json_object_get(findings, "listens"));
    if (!listener || scattered) {
        vantage_set_probe(vantage, "process",
                          json_is_string(vantage->target) ? json_pack("{ss}", "everything", "true")
                                                          : json_incref(vantage->target),
                          false);
        return SIGHT_PROCESS;
    }
    g_autofree char *address = listener_address(listener);
    if (g_str_equal(message_text(listener, "protocol"), "http") &&
        !json_is_true(json_object_get(listener, "guessed"))) {
        /* Even a 404 shows that a worker was free, which an accepted connection does not. */
        vantage_set_url(vantage, json_sprintf("http://%s/", address), inside);
        json_object_set_new(vantage->probe, "expect_status",
                            json_pack("[sss]", "2xx", "3xx", "4xx"));
        return SIGHT_ROOT;
    }
    vantage_set_probe(vantage, "tcp", vantage_declare(vantage, "address", 0, json_text(address)),
                      inside);
    return SIGHT_PORT;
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
    *vantage = (Vantage){
        .service = service_name(findings, options->target), .vars = json_object(), .success = 99};
    vantage_aim(vantage, options->target);
    bool inside = json_is_true(json_object_get(findings, "inside"));
    const json_t *probe = json_object_get(findings, "probe");
    if (options->url) {
        inside = inside && !options->outside;
        if (!vantage_set_success(vantage, probe, inside, error))
            return NULL;
        vantage_set_url(vantage, json_text(options->url), inside);
    }
    vantage->sight = options->url ? SIGHT_GIVEN : vantage_improvise(vantage, findings, inside);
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
    json_decref(vantage->probe);
    g_free(vantage);
}

const char *vantage_caveat(const Vantage *vantage)
{
    static const char *const caveats[] = {
        [SIGHT_GIVEN] = "A pass speaks only for the URL that was given, and not for what its "
                        "replies say.",
        [SIGHT_ROOT] = "The probe asks only for /, which may not need the dependency. So a pass "
                       "cannot show that real requests worked: only that the service still "
                       "answered, and how it treated "
                       "its calls. Draft again with --probe URL to judge it as its clients do.",
        [SIGHT_PORT] = "No request is known, so a pass cannot show that clients got answers: only "
                       "that the port stayed open, and how the service treated its calls. Draft "
                       "again with --probe URL to judge it as its clients do.",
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
