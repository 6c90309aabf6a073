/* What a probe kind implements. The scheduler keeps the time: a kind only makes requests. */
#pragma once

#include "probes/probe.h"

/* Of one probe. Requests that are due beyond this are missing samples. */
#define PROBE_MAX_OUTSTANDING 16384

#define OBSTACLE_DESCRIPTORS "Squall ran out of descriptors"
#define OBSTACLE_PORTS "Squall has no local address or port for it"
#define OBSTACLE_LOOKUPS "too many name look-ups are unanswered"

typedef struct Request Request;

/* `state` is what `open` returned. Only `open` may block. */
struct ProbeMethods {
    void *(*open)(Loop *loop, const ProbeSpec *spec, GError **error);

    /* Begins a request, and returns what `cancel` needs. The kind later calls request_finish from
     * the loop. If Squall itself cannot begin one, returns NULL and sets a static `obstacle`. */
    void *(*begin)(void *state, Request *request, const char **obstacle);

    /* Ends a request that is outstanding, for which request_finish must then not be called. */
    void (*cancel)(void *state, void *work);

    /* No request is outstanding. */
    void (*close)(void *state);
};

/* Reports the sample and frees the request. Borrows `detail`, which is NULL for SAMPLE_OK. */
void request_finish(Request *request, SampleOutcome outcome, const char *detail);

/* Before request_finish: the service has replied, whether or not as was expected. */
void request_note_reply(Request *request);

/* Before request_finish: what else the reply has shown. */
void request_note_status(Request *request, int status, uint32_t marks);
void request_note_value(Request *request, double value);

/* The one way to a socket for a request. It is close-on-exec, and closes with a reset. On failure
 * returns -1 and sets a static `obstacle`, which is NULL if the host lacks that address family. */
int request_socket(Request *request, int domain, int type, const char **obstacle);

/* Name look-ups of one probe. Each is a thread that cannot be cancelled, and a pair of sockets. */
#define PROBE_MAX_LOOKUPS 256

extern const ProbeKind probe_http;
extern const ProbeKind probe_prometheus;
extern const ProbeKind probe_metrics;
extern const ProbeKind probe_tcp;
extern const ProbeKind probe_dns;
extern const ProbeKind probe_grpc;
extern const ProbeKind probe_command;
extern const ProbeKind probe_process;
extern const ProbeKind probe_calls;
