/* The agent's hold on one fault of a run: its stage, its lease and its jobs on the worker. */
#pragma once

#include "agent/run.h"

typedef struct Hold Hold;

/* The requests of the same names. hold_plan adds a hold to the run. */
void hold_plan(AgentRun *run, Request *request, json_int_t number, const json_t *spec);
void hold_prepare(Hold *hold, Request *request);
void hold_apply(Hold *hold, Request *request);

/* Lets a `prepare` that was waiting for the warden go ahead. */
void hold_proceed(Hold *hold);

/* Ends the fault's effect, for good, and does nothing else, so that many can end together. */
void hold_stop(Hold *hold);

/* Stops it and, if it is in the run's `placed`, says so, takes it out and queues its revert. */
void hold_withdraw(Hold *hold);

/* For an active fault: sends its counters; adds its entry to the `faults` of a status. */
void hold_report(Hold *hold);
void hold_describe(Hold *hold, json_t *faults);

/* A GDestroyNotify. */
void hold_free(void *data);
