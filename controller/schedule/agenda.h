/* What a shelf's schedules come to, given the policy and the shared record. */
#pragma once

#include "common/policy.h"
#include "controller/schedule/rota.h"
#include "controller/schedule/shelf.h"

#define AGENDA_NEXT_RUNS 3

typedef struct {
    const Shelf *shelf;
    const Policy *policy; /* or NULL */
    const json_t *record; /* or NULL */
    const char *problem;  /* why one of those is NULL; or NULL */
    int64_t now;          /* seconds since 1970 */
} Agenda;

/* Adds a duty for each scheduled experiment. None is busy. With a `problem`, none may start. */
void agenda_add_duties(const Agenda *agenda, Turn *turn);

/* {halted, problem, schedules: [{name, file, schedule, zone, next, local, blackouts, leader,
 * running, suspended, problem}]}, as in docs/schedules.md. */
json_t *agenda_describe(const Agenda *agenda);
