/* What the parts of the simulation share. */
#pragma once

#include "tests/unit/controller/simulation.h"

#define EPOCH HOUR

typedef struct SimulatedAgent SimulatedAgent;
typedef struct Happening Happening;
struct Happening {
    Instant at;
    void (*happen)(Simulation *simulation, const Happening *happening);
    bool outside;        /* it goes on while the controller is suspended */
    unsigned connection; /* if not 0, it is dropped once that one has ended */
    json_t *message;     /* owned */
    unsigned number;
    int status;
    SimulatedAgent *agent;
    Sample sample;
};

typedef struct {
    Duration length;
    bool instant, placed, active, applied, ended;
} SimulatedFault;

struct SimulatedAgent {
    Simulation *simulation;
    const Host *host;
    Instant reachable; /* when its connection is made */
    bool troubled;     /* the scenario's troubles apply to it */
    unsigned connection, connections;
    bool open, frozen, aborted, cut_off;
    Instant heard;
    SimulatedFault faults[32];
};

struct Simulation {
    const Scenario *scenario;
    Outcome outcome;
    Runner *runner;
    GSequence *queue;
    Instant now, wake, resumes, last_event;
    Instant probes_started;
    char *programs[32];

    SimulatedAgent agents[MAX_HOSTS + 1];
    RecordChange change;
    void *change_subject;
    unsigned striking;
    Instant sick_until;
};

void simulation_schedule(Simulation *simulation, Happening happening);
void simulation_trace(Simulation *simulation, const char *what, const char *detail);

void simulated_agent_connect(void *context, const Host *host);
void simulated_agent_send(void *context, const Host *host, json_t *message);
void simulated_agent_disconnect(void *context, const Host *host);
void simulated_agent_abort(SimulatedAgent *agent, const char *reason, bool failed);
void simulated_agent_die(SimulatedAgent *agent);
