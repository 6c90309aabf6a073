/* What many hosts answered, as one JSON object. docs/commands.md lists its members. `answers` holds
 * Answer. Texts are the hosts' own: escape them. */
#pragma once

#include "controller/fleet/orders/survey.h"

/* {asked, answered, unanswered, left, problems}. A host that refused has not answered. */
json_t *digest_new(const GPtrArray *answers);

#define STILL_IN_PLACE "Something is still in place."

/* Why a digest, or one host's reply, does not count as a success; or NULL. `silence_fails` if a
 * host that did not answer may not have done as it was told. */
const char *digest_fault(const json_t *digest, bool silence_fails);

/* Either of them as `--json` prints it. A `failure` gives it the verdict `error`. */
json_t *reply_publish(json_t *reply, const char *failure);

/* Adds a sentence to `problems`: what failed, and the error's message. */
void digest_add_problem(json_t *digest, const char *what, const GError *error);

/* Each adds what the replies to the request of its name hold. */
void digest_add_status(json_t *digest, const GPtrArray *answers);
void digest_add_halt(json_t *digest, const GPtrArray *answers);
void digest_add_recover(json_t *digest, const GPtrArray *answers);
void digest_add_doctor(json_t *digest, const GPtrArray *answers);

/* The only run in the replies to `status` that has this id, or this start of one. Otherwise
 * ERROR_REFUSED. */
char *answers_find_run(const GPtrArray *answers, const char *prefix, GError **error);

/* Whether a reply to `status` lists a run whose id starts so. It fits Question's `suffices`. */
bool status_has_run(const void *prefix, const json_t *status);

/* The place of the run in `owed` of a reply or a digest, or -1. */
int debts_find(const json_t *reply, const char *run);

/* `hosts`, one for each answer to `status`; and in each, what the same host said to `doctor`. */
void digest_add_hosts(json_t *digest, const GPtrArray *answers);
void digest_add_support(json_t *digest, const GPtrArray *answers);
