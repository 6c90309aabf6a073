/* What a protocol kind's file supplies. The life of the fault is the same for all of them. */
#pragma once

#include "injector/intercept/call.h"
#include "injector/intercept/tls/authority.h"
#include "injector/net/kind.h"

/* The first member of every protocol kind's settings. */
typedef struct {
    Traffic traffic;
    CallFilter filter;
    Ramp chance;
    int64_t first;
    Duration quiet, drain;
    AuthorityFiles ca;
} InterceptSettings;

/* Those of a kind that delays. */
typedef struct {
    InterceptSettings common;
    Delay delay;
} DelaySettings;

/* An answer in place of the server's. */
typedef struct {
    int64_t status;
    GArray *headers; /* Header; never one that frames the message */
    char *body;
} HttpReply;

typedef enum {
    BLOW_HOLD_REQUEST,
    BLOW_HOLD_RESPONSE,
    BLOW_HOLD_BODY,
    BLOW_ANSWER,
    BLOW_LOSE,
    BLOW_DUPLICATE,
    BLOW_CERTIFICATE,
} BlowKind;

/* What one fault does to one call. */
typedef struct {
    BlowKind kind;
    Duration delay;
    int code;               /* a DNS response code, or a CertificateProblem */
    const HttpReply *reply; /* in the fault's settings */
} Blow;

typedef struct {
    NetMethods net;
    Subject subject;

    /* On the interceptor's thread, for each call that is struck. */
    Blow (*aim)(const void *settings, double progress, GRand *random);
} InterceptMethods;

bool intercept_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error);
bool intercept_prepare(Fault *fault, const Selection *selection, GError **error);
bool intercept_apply(Fault *fault, const FaultLevel *level, GError **error);
Instant intercept_renew(Fault *fault, const FaultLevel *level);
bool intercept_follow(Fault *fault, const Selection *selection, GError **error);
void intercept_stop(Fault *fault);
bool intercept_lingers(const Fault *fault);
void intercept_settle(Fault *fault);
void intercept_count(Fault *fault, FaultCounters *counters);
bool intercept_revert(Fault *fault, GError **error);

#define INTERCEPT_METHODS                                                                          \
    {                                                                                              \
        .methods = {.examine = net_examine,                                                        \
                    .plan = intercept_plan,                                                        \
                    .prepare = intercept_prepare,                                                  \
                    .apply = intercept_apply,                                                      \
                    .renew = intercept_renew,                                                      \
                    .follow = intercept_follow,                                                    \
                    .stop = intercept_stop,                                                        \
                    .lingers = intercept_lingers,                                                  \
                    .settle = intercept_settle,                                                    \
                    .count = intercept_count,                                                      \
                    .revert = intercept_revert},                                                   \
        .effect = EFFECT_INTERCEPT                                                                 \
    }

/* The keys that all kinds of one subject have, and the `validate` that goes with each. */
extern const Param http_fault_params[], grpc_fault_params[], dns_fault_params[], tls_fault_params[];
bool http_fault_validate(void *settings, const Node *step, GError **error);
bool grpc_fault_validate(void *settings, const Node *step, GError **error);
bool dns_fault_validate(void *settings, const Node *step, GError **error);

/* Of DelaySettings: holds the request. */
Blow delay_aim(const void *settings, double progress, GRand *random);
