/* Requests of docs/protocol.md that need no run, put to many hosts at once. */
#pragma once

#include "controller/fleet/fleet.h"

/* What messages call the controller's own host, unless the roster names it. */
#define THIS_HOST "this host"

/* What one host made of the latest request. A reply that carries an error sets both. */
typedef struct {
    const Host *host; /* NULL from answer_here */
    const char *name;
    json_t *hello; /* NULL if it was never reached */
    json_t *reply;
    GError *error;
} Answer;

typedef struct {
    const char *type;
    const char *run; /* for the requests that take one */

    /* How long a host that has said hello may take. */
    Duration patience;

    /* Optional. Once this is true of a reply, the other hosts have only a moment more. They stay
     * connected for the next request. */
    bool (*suffices)(const void *sought, const json_t *reply);
    const void *sought;

    json_t *members; /* more of the request, or NULL */
} Question;

typedef struct Survey Survey;

/* Of every host of the roster, and of the controller's own too if `here`. Does not connect. */
Survey *survey_new(Loop *loop, Fleet *fleet, bool here);
void survey_free(Survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Survey, survey_free)

/* Runs the loop until each host has answered or been given up. One that was lost or silent is not
 * asked again. */
void survey_ask(Survey *survey, const Question *question);

/* Answer, in the roster's order. They change with the next request. */
const GPtrArray *survey_answers(const Survey *survey);

/* Asks this host's agent, which it starts if none runs, on a loop of its own and so from any
 * thread. `policy` is the `--policy` flag, or NULL. Without the right to reach the agent, the error
 * is ERROR_REFUSED. */
Answer *answer_here(const char *policy, const char *type, const char *run);
void answer_free(Answer *answer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Answer, answer_free)

/* The same, for a reply that carries no error. */
json_t *host_request(const char *policy, const char *type, const char *run, GError **error);
