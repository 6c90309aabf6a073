/* A run, as the agent knows it: a controller's heartbeat, its policies and its faults. */
#pragma once

#include "agent/outlet.h"
#include "agent/site.h"

typedef enum {
    RUN_OPENING, /* the host's policy is being read */
    RUN_OPEN,
    RUN_CLOSING, /* its faults are being undone */
    RUN_CLOSED,
} RunStage;

/* Counted by reference, since workers may outlast the connection. Only the loop changes it. */
typedef struct {
    Site *site;
    Outlet *outlet;
    RunStage stage;
    char *id, *name, *phase;
    char *budget;  /* the id of the record that holds its claim, or NULL */
    json_t *gates; /* the approvals that its controller awaits, or NULL */
    uint64_t seed;
    Venture venture;
    bool dry_run;
    bool admitted, strikes; /* see agent_run_admit */
    GPtrArray *policies;    /* Policy */
    GHashTable *holds;      /* a fault's number to its Hold */
    GQueue placed;          /* Hold, from `prepare` until it is withdrawn */
    GQueue vigils;          /* Vigil, until the run closes */
    GQueue patrols;         /* Patrol, likewise */
    GHashTable *locators;   /* by a probe's number; NULL until there is one */
    GPtrArray *executions;  /* of execution.c; NULL until there is one */
    unsigned lingering;     /* withdrawn holds with no revert queued, and dying programs */
    json_t *left;           /* sentences: what its reverts could not undo */
    char *abort_reason;     /* once set, no fault starts */
    Instant opened, heard;
    bool silent; /* the controller has not been heard for too long */
    Event *tick, *silence;
} AgentRun;

/* Answers `request`, then calls `done`, once the run is open or has been refused. Returns NULL,
 * and never calls `done`, if it was refused at once. */
AgentRun *agent_run_open(Site *site, Outlet *outlet, Request *request, const json_t *message,
                         WorkDone done, void *context);

AgentRun *agent_run_ref(AgentRun *run);
void agent_run_unref(AgentRun *run);

/* For each message from the controller, before it is acted on. */
void agent_run_hear(AgentRun *run, const json_t *message);

/* Aborts the run if its controller has been silent for too long. */
void agent_run_check_silence(AgentRun *run);

/* Each of these stops all the faults at once, and then queues their reverts. */
void agent_run_end_faults(AgentRun *run);
void agent_run_abort(AgentRun *run, const char *reason, bool failed);
void agent_runs_abort(Site *site, const char *reason);

/* Ends the run. Answers `request`, which may be NULL, once its faults are undone. */
void agent_run_close(AgentRun *run, Request *request);

/* Answers with the run's `left`, once the reverts that are queued now are over. */
void agent_run_report_left(AgentRun *run, Request *request);

/* Whether a controller is still in charge of it. */
bool agent_run_is_attended(const AgentRun *run);

/* Its entry in the reply to `status`. */
json_t *agent_run_describe(const AgentRun *run);
