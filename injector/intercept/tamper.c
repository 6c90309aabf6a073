#include "injector/intercept/tamper.h"

#include <inttypes.h>

/* Each note follows a count. */
static const struct {
    const char *detail, *note;
} reports[TALLIES] = {
    [TALLY_CONNECTIONS] = {"connections", NULL},
    [TALLY_CALLS] = {"calls", NULL},
    [TALLY_ANSWERED] = {"answered", NULL},
    [TALLY_CLIENT_GAVE_UP] = {"client_gave_up", NULL},
    [TALLY_SERVER_GAVE_UP] = {"server_gave_up", NULL},
    [TALLY_CUT] = {"cut", "calls or connections were still busy after 'drain', and were cut"},
    [TALLY_RECONNECTED] = {"reconnected", "connections from before the fault were closed while "
                                          "quiet, so that their clients reconnect"},
    [TALLY_UNREACHED] =
        {"unreached",
         "connections from before the fault were never quiet for long enough, so their calls were "
         "not reached: a shorter 'quiet', such as 5ms, closes them between calls"},
    [TALLY_UNREACHABLE] = {"unreachable",
                           "connections were reset, as the server did not take them"},
    [TALLY_MALFORMED] = {"malformed", "malformed or ambiguous messages were refused"},
    [TALLY_FOREIGN] = {"other_protocol", "connections passed unchanged, being of another protocol"},
    [TALLY_ENCRYPTED] = {"encrypted",
                         "TLS connections passed unchanged: to strike inside TLS, give "
                         "'ca' a certificate authority that the client trusts"},
    [TALLY_UNOPENED] = {"unopened", NULL},
    [TALLY_TOO_LARGE] = {"too_large", "requests were sent only once, being over 1MiB or unfinished "
                                      "when they were answered"},
};

static const struct {
    const char *call, *keys;
} subjects[] = {
    [SUBJECT_HTTP] = {"HTTP request", "'method', 'path', 'host' and 'header' (a path is matched "
                                      "whole, unless it has a *)"},
    [SUBJECT_GRPC] = {"gRPC call", "'method', 'host' and 'header'"},
    [SUBJECT_DNS] = {"DNS query", "'names' (a name is matched whole, with any search domain, "
                                  "unless it has a *)"},
    [SUBJECT_TLS] = {"TLS handshake", "'host'"},
};

static void tamper_clear(void *untyped)
{
    Tamper *tamper = untyped;
    fault_spec_free(tamper->spec);
    authority_free(tamper->authority);
    g_rand_free(tamper->random);
    g_ptr_array_unref(tamper->doors);
}

Tamper *tamper_new(const Fault *fault, GError **error)
{
    g_autoptr(Tamper) tamper = g_atomic_rc_box_new0(Tamper);
    tamper->spec = fault_spec_ref(fault->spec);
    tamper->settings = fault->spec->settings;
    tamper->methods = (const InterceptMethods *)fault->spec->kind->methods;
    tamper->random = g_rand_new_with_seed((guint32)(fault->seed ^ fault->seed >> 32));
    tamper->doors = g_ptr_array_new();
    if (tamper->settings->ca.cert || tamper->methods->subject == SUBJECT_TLS) {
        tamper->authority = authority_new(&tamper->settings->ca, error);
        if (!tamper->authority)
            return NULL;
    }
    return g_steal_pointer(&tamper);
}

Tamper *tamper_ref(Tamper *tamper)
{
    return g_atomic_rc_box_acquire(tamper);
}

void tamper_unref(void *tamper)
{
    g_atomic_rc_box_release_full(tamper, tamper_clear);
}

bool tamper_judge(Tamper *tamper, const Call *call, Instant now, Blow *blow)
{
    const InterceptSettings *settings = tamper->settings;
    Subject subject = tamper->methods->subject;
    if (now >= tamper->until ||
        (call->subject != subject && !(call->subject == SUBJECT_GRPC && subject == SUBJECT_HTTP)))
        return false;
    tamper_tally(tamper, TALLY_CALLS);
    if (!filter_takes_call(&settings->filter, call))
        return false;
    tamper_tally(tamper, TALLY_MATCHED);
    double progress = tamper->progress;
    if ((settings->first && tamper->tallies[TALLY_MATCHED] > (uint64_t)settings->first) ||
        g_rand_double(tamper->random) >= ramp_at(settings->chance, progress))
        return false;
    *blow = tamper->methods->aim(settings, progress, tamper->random);
    return true;
}

void tamper_note_attempt(Tamper *tamper, const AttemptReport *report)
{
    tamper_tally(tamper, TALLY_ANSWERED + (Tally)report->outcome);
    if (!tamper->settled)
        tamper->last[tamper->reported++ % LAST_ATTEMPTS] = *report;
}

static json_t *tamper_list_attempts(const Tamper *tamper)
{
    json_t *list = json_array();
    for (uint64_t index = MAX(tamper->reported, LAST_ATTEMPTS) - LAST_ATTEMPTS;
         index < tamper->reported; index++) {
        const AttemptReport *report = &tamper->last[index % LAST_ATTEMPTS];
        json_array_append_new(
            list,
            json_pack("{sf sf ss so*}", "start", (double)(report->start - tamper->began) / SECOND,
                      "end", (double)(report->end - tamper->began) / SECOND, "outcome",
                      reports[TALLY_ANSWERED + (Tally)report->outcome].detail, "status",
                      report->status ? json_integer(report->status) : NULL));
    }
    return list;
}

static void tamper_explain_miss(const Tamper *tamper, uint64_t calls, FaultCounters *counters)
{
    Subject subject = tamper->methods->subject;
    const char *call = subjects[subject].call;
    if (calls)
        counters_note(counters, "no %s out of %" PRIu64 " matched %s", call, calls,
                      subjects[subject].keys);
    else if (tamper->tallies[TALLY_CONNECTIONS])
        counters_note(counters, "no %s was seen on the connections that matched", call);
    else if (subject == SUBJECT_DNS)
        counters_note(counters, "the target sent no DNS query: it may have the answer cached or in "
                                "its hosts file, or ask a local service over a Unix socket");
    else if (tamper->settings->traffic.ports)
        counters_note(counters, "nothing connected to that port of the target");
    else
        counters_note(counters, "the target made no connection that matched: it may be idle, or "
                                "use another peer or a Unix socket (for the requests that it "
                                "serves, give 'port')");
}

void tamper_count(Tamper *tamper, uint64_t passed, uint64_t spared, FaultCounters *counters)
{
    counters->affected = tamper->tallies[TALLY_AFFECTED];
    counters->matched = tamper->tallies[TALLY_MATCHED];
    if (counters->matched == 0)
        tamper_explain_miss(tamper, tamper->tallies[TALLY_CALLS] + passed, counters);
    for (Tally tally = 0; tally < TALLIES; tally++) {
        uint64_t count = tamper->tallies[tally] + (tally == TALLY_CALLS ? passed : 0);
        if (reports[tally].detail)
            counters_detail(counters, reports[tally].detail, count);
        if (reports[tally].note && count)
            counters_note(counters, "%" PRIu64 " %s", count, reports[tally].note);
    }
    if (tamper->tallies[TALLY_UNOPENED])
        counters_note(counters, "%" PRIu64 " TLS connections were not opened: %s",
                      tamper->tallies[TALLY_UNOPENED], tamper->tls_trouble);
    if (tamper->tallies[TALLY_SHUT_OUT])
        counters->doubt =
            "a client accepted the bad certificate, and it was Squall that closed the "
            "connection, as it could not verify the server";
    if (tamper->settled)
        json_object_set_new(counters->details, "last_attempts", tamper_list_attempts(tamper));
    counters_detail(counters, "spared", spared);
    if (spared)
        counters_note(counters,
                      "%" PRIu64 " connections or queries went straight through: link-local, bound "
                      "to a device, fragmented, or more than the agent has room for",
                      spared);
}
