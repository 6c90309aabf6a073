/* What the files of the runner share. Each event records what happened, and then the phases and
 * tasks move on as far as they can. */
#pragma once

#include "common/format.h"
#include "controller/fleet/budget.h"
#include "controller/measure/monitor.h"
#include "controller/runner/runner.h"
#include "controller/runner/session.h"

/* The connection to one host's agent. */
typedef struct {
    Runner *runner;
    const Host *host;
    char *name; /* the host's, or else what its agent calls it */
    Session *session;
    bool polled;   /* the census waits for it */
    bool enlisted; /* the run is to be open there */
    bool struck;   /* a step acts there, or the rollback does */

    bool greeted;   /* the agent on this connection has answered */
    bool hooked;    /* it was asked for something that must be undone, and gets `end` and `close` */
    bool inquiring; /* it is being asked what is left */
    bool accounted; /* that has been answered, or given up */
    bool lost;      /* the run is open there no more */
    unsigned reconnections;
    Instant retry_at, give_up_at; /* for another host, once it is lost; else NEVER */
} Post;

typedef struct Task Task;

/* A fault, or a program with `hosts`, on one of its hosts. */
typedef struct {
    Task *task;
    Post *post;
    bool prepared;          /* the agent owes a `reverted` */
    bool applied, striking; /* from the request to apply it: for good, and until it stops */
} Strike;

/* In the order in which a task passes through them. */
typedef enum {
    TASK_IDLE,
    TASK_DELAYED,  /* by `after` */
    TASK_STARTING, /* a fault, while the agent prepares and applies it */
    TASK_ACTING,
    TASK_JUDGING, /* its action is over, and requests that it saw start are still outstanding */
    TASK_OVER,
} TaskState;

/* A step, as it runs. */
struct Task {
    Runner *runner;
    const Step *step;
    unsigned number; /* from 1; the `fault` of the protocol */
    Task *parent;
    GPtrArray *children;
    unsigned passed; /* so many of the first children are over, and need no further look */
    GArray *results; /* the result's steps or its rollback */
    unsigned place;  /* in them */

    TaskState state;
    Instant began;
    Instant due; /* when the delay, the action or the command's time is over; or NEVER */
    Trial *trial;
    Trial *goal;      /* of its `until`, while that is waited for */
    bool cut;         /* it was ended early, as was asked for */
    Instant ended_at; /* its action */
    unsigned patterns_judged;
    Instant next_look; /* at the pattern checks that are left */
    bool failed;
    bool doubted; /* an expectation could not be judged */

    /* Of a fault, or a program with `hosts`: Post, in the order of its result's hosts. Else NULL.
     */
    GPtrArray *posts;

    FaultSpec *completed;                 /* the spec with its stand-ins replaced, if it had any */
    GArray *strikes;                      /* Strike, in the order of `posts` */
    unsigned prepared, applied, striking; /* how many of them are */
    unsigned awaited;                     /* replies from its hosts */
    bool ended;                           /* it has been told to end */
    bool command_runs, command_stopped;
};

/* Steps that run one after another. */
typedef struct {
    GPtrArray *tasks;
    unsigned next;
    bool skipping; /* a step failed, so no other starts */
} Sequence;

typedef enum { DEBT_NONE, DEBT_RECORDING, DEBT_OWED, DEBT_SETTLING } Debt;

typedef enum { DISMISSAL_NONE, DISMISSAL_ASKED, DISMISSAL_DONE } Dismissal;
typedef enum { PLAN_COUNTING, PLAN_ASKING, PLAN_RECOUNTING, PLAN_CLAIMING } PlanStage;

/* The run's dealings with the record that controllers share. While one is under way, another
 * thread reads the census and the claim. */
typedef struct {
    json_t *earlier; /* as first read */
    Claim claim;
    GPtrArray *struck, *unconfirmed; /* Host */
    bool busy;
    bool claimed; /* or it may be */
} Booking;

struct Runner {
    RunnerSetup setup;
    const Experiment *experiment;
    Result *result;
    GPtrArray *policies;
    Post **posts_by_host; /* by its index, or NULL */
    GPtrArray *posts;     /* Post: all of those */
    Census *census;
    Booking booking;
    Monitor *monitor;    /* NULL until the plan stands */
    GPtrArray *tasks;    /* every Task, by number */
    GPtrArray *lookouts; /* Lookout */
    GPtrArray *locators; /* NULL until the agent is asked to plan */
    Sequence steps, rollback;

    Instant started, now;
    Instant wake;  /* the earliest time at which something is due */
    Instant timer; /* as last asked of the world */
    Instant next_tick, next_round, next_snapshot, next_forgetting;
    Phase phase;
    Instant phase_started;
    GArray *figures;

    PlanStage plan_stage;
    unsigned plans_awaited;
    bool steady_checked;
    bool begun;       /* a step has started */
    unsigned touches; /* faults applied and programs started */
    bool announced;   /* a fault has been active */
    Instant last_fault_end, last_action_end;
    Recovery *recovery;

    bool stopping; /* no further step starts */
    bool hurried;  /* nor is the steady state waited for */
    Instant first_signal;

    bool closing; /* every phase is over */

    Dismissal dismissal;
    unsigned inquiries;   /* posts that are being asked what is left */
    Post *keeper;         /* of the debt */
    json_t *gates;        /* as in a Snapshot */
    GHashTable *tellings; /* the nonces of those that were heard */
    Debt debt;            /* the rollback, as the agent knows it */
    bool paid;
};

/* Calls that member of each observer that has it. */
#define OBSERVE(runner, member, ...)                                                               \
    for (size_t place = 0; place < G_N_ELEMENTS((runner)->setup.options->observers); place++)      \
        if ((runner)->setup.options->observers[place].member)                                      \
    (runner)->setup.options->observers[place].member(                                              \
        (runner)->setup.options->observers[place].context, ##__VA_ARGS__)

/* runner.c */

void runner_tell(Runner *runner, const char *format, ...) G_GNUC_PRINTF(2, 3);
void runner_find(Runner *runner, Verdict verdict, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Ends every fault and every step, for this reason. Only an error adds to an earlier reason. */
void runner_stop(Runner *runner, Verdict verdict, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* A stop that somebody asked for. If only the wait for recovery is left, it ends that. */
void runner_interrupt(Runner *runner, const char *reason);

/* Ends the faults and the run, as an abort rule has tripped. */
void runner_trip(Runner *runner);

/* Whether `when` has come. If not, the runner wakes then. */
bool runner_reached(Runner *runner, Instant when);

/* phases.c */

void phases_advance(Runner *runner);
void phases_note_fault_end(Runner *runner);

/* posts.c: the connections */

/* Makes it if need be, and does not connect. */
Post *post_of(Runner *runner, const Host *host);
void post_free(Post *post);

/* For a message: the text, led by the host's name if the experiment names hosts. */
char *post_blame(const Post *post, const char *text);

/* The posts of the hosts that `selector` chooses, or of this host if it is NULL, in the roster's
 * order. The run will be open on them. Only while hosts are chosen, as the plan begins. */
GPtrArray *posts_choose(Runner *runner, const Selector *selector, const Quota *wave,
                        GError **error);

/* Asks every host of the roster for its status, as part of the plan. */
void posts_take_census(Runner *runner);

/* Tells the agents of the phase, and of the approvals that are awaited. */
void posts_announce(Runner *runner);

/* Lets go of the hosts that have no part in the run. */
void posts_release_idle(Runner *runner);

/* Sends the heartbeats that are due, and gives up agents that are silent. */
void posts_tend(Runner *runner);
void post_on_lost(Post *post, const GError *error);

/* booking.c: the budget. Each leads on to the next stage of the plan, or stops the run. */

void booking_read(Runner *runner);

/* Tries the claim on the record as it was read, so that a hopeless run opens nowhere. */
bool booking_rehearse(Runner *runner, GError **error);
void booking_claim(Runner *runner);

/* True once the claim, if any, has been given back. */
bool booking_release(Runner *runner);
void booking_on_recorded(Runner *runner, const GError *error);
void booking_clear(Booking *booking);

/* plan.c */

/* Checks what needs no agent, and then asks the agents. */
void plan_start(Runner *runner);

/* True once the plan stands. */
bool plan_advance(Runner *runner);

/* Stops the run for that step's sake. `post` may be NULL. */
void plan_refuse(Task *task, const Post *post, const GError *error);

/* task.c */

void tasks_build(Runner *runner, Sequence *sequence, const GPtrArray *steps, GArray *results);
void task_free(Task *task);
Task *task_find(const Runner *runner, int64_t number);
StepResult *task_result(const Task *task);

/* The place of that post among the task's, or -1. */
int task_find_post(const Task *task, const Post *post);

/* Gives it a Strike for each of its posts. */
void task_spread(Task *task);
Strike *strike_find(const Task *task, const Post *post); /* or NULL */

/* True once every step is over or skipped. */
bool sequence_advance(Sequence *sequence);
void sequence_interrupt(Sequence *sequence);

/* `length` is NEVER if it is not known yet. */
void task_begin_action(Task *task, Duration length);

/* Fails the step, and skips later ones unless told otherwise. */
void task_fail(Task *task, Verdict verdict, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Ends its faults and its waiting now. Programs and approvals go on, and only approvals start. */
void task_cut(Task *task);

/* gates.c: what a step waits for, be it a person or a condition; and what people note */

void gate_open(Task *task);

/* True once it is answered. Stops the run if that takes too long. */
bool gate_is_passed(Task *task);
void gate_close(Task *task);

/* `gate` is a task's number, or 0 for the oldest. */
void gates_answer(Runner *runner, int64_t gate, bool yes, const char *user);
void gates_on_told(Runner *runner, const json_t *message);

void goal_open(Task *task);

/* Cuts the task if its `until` has come true. */
void goal_watch(Task *task);

/* As its action ends. With `judged`, it fails if that has not come true. */
void goal_close(Task *task, bool judged);

/* judging.c: a step's expectations */

void task_open_trial(Task *task);

/* Judges what can be judged of a step whose action is over. True once all is. */
bool task_judge(Task *task);

/* What was measured so far is shown, but it is not the step that was asked for. */
void task_abandon_trial(Task *task);

/* Drops the samples that no pattern check can need any more. */
void tasks_forget_samples(Runner *runner);

/* lookout.c: the probes that agents carry out */

typedef struct Lookout Lookout;

/* Chooses the hosts of each. The steps have theirs by now. */
bool lookouts_choose(Runner *runner, GError **error);

/* Asks their agents, as part of the plan. */
void lookouts_post(Runner *runner);

/* For monitor_new. */
GPtrArray *lookouts_sides(const Runner *runner);

/* A Side for each host of the probe, as the task's expectations see them. */
GByteArray *task_sides(const Task *task, const NamedProbe *probe);

void lookout_free(Lookout *lookout);
void lookouts_on_message(Post *post, const json_t *message);

/* locating.c */

/* Asks the agent about each probe's target, as part of the plan. */
void locators_post(Runner *runner);

/* command_task.c */

void command_task_start(Task *task);
void command_task_stop(Task *task);

/* True while its program has to be waited for. */
bool command_task_is_busy(Task *task);
void command_task_on_exit(Task *task, int status);

/* Why a program failed. `status` is -1 if `signal` ended it, and 0 gives NULL. */
char *command_describe_exit(const Step *step, int status, int signal);
char *command_describe_timeout(const Step *step);

/* remote_task.c: a `run` step with `hosts`, for which command_task.c calls these. It sets
 * `command_runs` until every host has answered or is lost. */

/* Asks its hosts whether they would, as part of the plan. */
void remote_task_plan(Task *task);
void remote_task_start(Task *task);
void remote_task_stop(Task *task);

/* A message whose `fault` is the task's number. */
void remote_task_on_message(Task *task, Post *post, const json_t *message);
void remote_task_on_lost(Task *task, Post *post);

/* fault_task.c */

const FaultSpec *fault_task_spec(const Task *task);

StepHost *strike_result(const Strike *strike);
void fault_task_start(Task *task);

/* Ends the fault before its time. Does nothing to any other step. */
void fault_task_end(Task *task);
void fault_task_on_message(Task *task, const Post *post, const json_t *message);

/* The agent is gone, and the fault with it. */
void fault_task_abandon(Task *task, const Post *post);

/* Gives up each agent that is long overdue with the undo, though it still beats. */
void fault_task_chase(Task *task);

/* Whether it struck something on every host. */
bool fault_task_has_struck(const Task *task);

/* Finds the run inconclusive if the fault struck nothing. */
void fault_task_conclude(Task *task);

/* custody.c: what the agent keeps for the run, and what becomes of that if it is lost */

/* True once the agent has stored that the rollback is owed, if there is one. */
bool custody_owe(Runner *runner);

/* The rollback has run, or is not needed. */
void custody_pay(Runner *runner);

void custody_advance(Runner *runner);
void custody_on_lost(Post *post, const GError *error);

/* Tries again to reach a host that was lost, or gives it up. */
void custody_pursue(Post *post);

/* Ends the run at the agents. True once nothing more is needed of them. */
bool custody_close(Runner *runner);

/* findings.c */

/* Labels the checks from `first` on, and returns the first that is broken, else the first that is
 * unknown, else NULL. It stands until another check is added. */
const CheckResult *checks_label(Runner *runner, unsigned first, const char *phase,
                                const char *step);

/* "web.p95 < 50ms (measured 312ms, 3 of 40 requests failed: timeout)" */
char *check_describe(const CheckResult *check);

/* Reports the abort rules, which are then no longer watched. Says why one tripped, or is NULL. */
char *findings_report_aborts(Runner *runner);
void findings_report_recovery(Runner *runner);

/* Gives a run that has nothing against it its reason. */
void findings_conclude(Runner *runner);
