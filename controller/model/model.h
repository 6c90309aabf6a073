/* What an experiment holds, for the controller's own use. */
#pragma once

#include "common/policy.h"
#include "controller/experiment.h"
#include "controller/fleet/hosts/selector.h"
#include "controller/model/condition.h"
#include "controller/patterns/pattern.h"
#include "controller/schedule/timetable.h"
#include "injector/kinds.h"

#define EXPERIMENT_MAX_STEPS 1000
#define EXPERIMENT_MAX_PROBES 100
#define EXPERIMENT_MAX_CONDITIONS 1000

typedef enum {
    ACTION_FAULT,
    ACTION_WAIT,
    ACTION_RUN,
    ACTION_PARALLEL,
    ACTION_APPROVE,
    ACTION_SEQUENCE
} Action;
typedef enum { ON_FAIL_STOP, ON_FAIL_CONTINUE } OnFail;

#define STEP_MAX_WAVES 100

typedef struct {
    Action action;
    char *name;
    Duration after, settle;
    OnFail on_fail;
    GPtrArray *expect;   /* Condition */
    GPtrArray *patterns; /* Pattern */

    Duration length; /* of its action, without `after`; NEVER if a program decides that */

    FaultSpec *fault;
    GPtrArray *children; /* of a parallel or a sequence, else NULL: Step */
    char **argv;         /* of a run, or of the command that holds a fault */
    Duration timeout;    /* of a run or an approval */
    char *question;      /* of an approval */
    GPtrArray *until;    /* one Condition, which ends the step; or NULL */
    int64_t repeat;

    /* What a step with a command left open. Its spec holds stand-ins for these. */
    bool targets_command, lasts_longest;
    bool owns_command; /* by `target: {command}`: the command ends with the fault */

    /* Where it acts: its own, else those of a `parallel`, else for a fault the experiment's. NULL
     * for the controller's host, and for any step but a fault or a `run`. */
    const Selector *hosts;
    const Quota *wave; /* of a step that is one wave of several, which follow one another */
    bool widens;       /* a wave after the first: it starts only if the last one held */

    Selector *own_hosts;
    GArray *waves;          /* Quota, as written */
    Quota reach;            /* what `wave` points at */
    GPtrArray *peer_groups; /* of peers.c; NULL unless hosts are among its peers */

    Node *until_node;
    GArray *expect_nodes, *child_nodes, *words; /* as loaded: Node *, Node * and char * */
} Step;

struct Experiment {
    char *name, *description;
    Duration baseline; /* 0 if nothing needs one */
    Duration recovery;
    int64_t seed; /* -1 to draw one */
    Policy *limits;
    Selector *hosts;
    Timetable *schedule;
    bool spreads;                /* a step or a probe has hosts */
    GPtrArray *probes;           /* NamedProbe */
    GHashTable *probes_by_name;  /* to the same */
    GPtrArray *conditions;       /* Condition: the owner of them all */
    GPtrArray *steady, *abort;   /* Condition */
    GPtrArray *steps, *rollback; /* Step */
    unsigned pattern_count;
    unsigned step_count; /* at every depth */
    char **command;      /* of `inject -- COMMAND`, or NULL */
    GPtrArray *warnings;
    char *path;
    json_t *files;
    GPtrArray *probe_hosts; /* Selector: the owner of those that probes have */

    Node *vars_node, *probes_node, *limits_node;
    GArray *steady_nodes, *abort_nodes, *step_nodes, *rollback_nodes; /* Node * */
};

/* Parses `nodes`, which may be NULL, into conditions that the experiment owns. */
GPtrArray *experiment_load_conditions(Experiment *experiment, const GArray *nodes, GError **error);

/* `nodes` may be NULL. Returns Step. */
GPtrArray *steps_load(Experiment *experiment, const GArray *nodes, bool rollback, GError **error);

/* Of steps that run one after another, with their delays; NEVER if it is not known. */
Duration steps_length(const GPtrArray *steps);

/* Of its baseline and its steps. Programs and approvals count as taking no time. */
Duration experiment_length(const Experiment *experiment);

/* "wait 5s", "run systemctl restart shop" */
char *step_describe(const Step *step);

/* The same of a fault step, with `spec` in place of its own. */
char *fault_step_describe(const Step *step, const FaultSpec *spec);

/* composition.c */

/* Reads the file at `path`, from `options->files` if there are any. */
Node *composition_read(const char *path, const LoadOptions *options, GError **error);

/* Expands the variables of `document`, and puts what its steps `use` into it. Notes each text in
 * `files`. */
bool composition_expand(Node *document, const LoadOptions *options, json_t *files, GError **error);

/* adoption.c */

/* The `hosts` that hold inside `used`, or NULL. `around` is the nearest outside `step`, or NULL. */
const Node *adoption_hosts(const Node *step, const Node *used, const Node *around);

/* Makes `step`, which has `use`, a sequence of the steps of `used`, and adds the rest of that to
 * `root`. */
bool adoption_take(Node *root, Node *step, Node *used, const Node *around, GError **error);

/* placement.c */

/* What a step's place in the file gives it. */
typedef struct {
    const Selector *hosts; /* of the nearest step around it that has some */
    bool parallel, rollback;
} Setting;

/* Sets the step's `hosts`, and checks them and its waves against what it does. */
bool step_place(Step *step, const Node *node, const Setting *setting, Experiment *experiment,
                GError **error);

/* Quota: its own waves or those of its hosts. NULL if it has none. */
const GArray *step_waves(const Step *step);

/* Makes the step that one of its waves, counted from 0. */
void step_become_wave(Step *step, const GArray *waves, unsigned index);

/* peers.c */

/* A copy of a fault's map, with a stand-in for each peer that names hosts. The step keeps those. */
Node *step_take_peer_hosts(Step *step, const Node *node, GError **error);

/* Puts the selectors in place of their stand-ins. */
void step_describe_peer_hosts(const Step *step, GString *description);

/* ERROR_INVALID, with its position, for one of those selectors that the roster cannot satisfy. */
bool step_vet_peers(const Step *step, const GPtrArray *struck, const Roster *roster, int64_t seed,
                    GError **error);

/* Whether the fault names hosts as peers, so that its spec holds a stand-in for them. */
bool step_has_peer_hosts(const Step *step);

/* The step's spec as that host must get it, for each of `struck`, which holds Host: json_t, with
 * the addresses of hosts in place of their selectors. Fails with ERROR_REFUSED. */
GPtrArray *step_resolve_peers(const Step *step, const json_t *spec, const GPtrArray *struck,
                              const Census *census, int64_t seed, GError **error);

/* Sets the length of the baseline, and warns of conditions that cannot be judged as written.
 * `document` is the experiment's map. */
bool experiment_review(Experiment *experiment, const Node *document, GError **error);

/* The keys of a target that is a command, and of a peer that is hosts. */
extern const Param command_target_params[];
extern const Param peer_group_params[];

/* A sort of step other than a fault, named by the key that makes it one. */
typedef struct {
    const char *name;
    const Param *params; /* beside step_params */
} StepSort;

/* Ends with a zeroed one. */
extern const StepSort step_sorts[];
