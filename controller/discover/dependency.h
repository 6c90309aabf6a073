/* One dependency among the findings, and the ways in which it can fail. */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"
#include "common/clock.h"

/* What decides the faults that fit. */
typedef enum { TALK_STREAM, TALK_HTTP, TALK_DNS, TALK_DATAGRAM, TALK_LOCAL, TALK_COUNT } Talk;

typedef struct {
    char *peer; /* printable. Unless `reachable`, it is only for people */
    char *stem; /* of its files' names: a function of the peer and the transport alone */
    Talk talk;
    bool reachable; /* by faults */
    bool pooled;    /* its connections outlast its calls */
    double calls, failures, rate;
    Duration p99;
} Dependency;

Dependency dependency_read(const json_t *found);
void dependency_clear(Dependency *dependency);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dependency, dependency_clear)

/* Whether a `calls` probe has anything to see. */
bool dependency_shows_calls(const Dependency *dependency);

typedef struct {
    const char *kind;        /* NULL if the mishap cannot befall it */
    const char *key, *value; /* optional */
} Means;

typedef struct {
    const char *name;   /* in file names */
    const char *phrase; /* follows the peer */
    const char *cause, *effect, *mitigation;
    bool hangs; /* calls wait, rather than fail at once */
    int occurrence, detection;
    Means means[TALK_COUNT];
} Mishap;

/* Ends with a zeroed row. */
extern const Mishap mishaps[];

/* At most 48 lower-case letters, digits, dots, dashes and underscores, led by one of the first two.
 */
char *slug_make(const char *text);

/* "10.0.0.1:80" or "[::1]:80", of an address and the `port` of a finding. */
char *finding_endpoint(const json_t *found, const char *address);

/* A member in seconds. 0 if it is absent or null, and at most an hour. */
Duration finding_duration(const json_t *object, const char *key);
