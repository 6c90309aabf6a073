/* Runs real agents and wardens, as re-executions of the test program, and plays their controller.
 * Every wait fails the test after some seconds. */
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/channel.h"
#include "common/protocol.h"

/* A connection to the agent. */
typedef struct Caller Caller;

/* One test's state folder, processes and connections, which all end with it. */
typedef struct {
    char *directory;
    Loop *loop;
    GPtrArray *callers;
    pid_t agent;    /* the one started last */
    int complaints; /* the other end of its stderr */
} Rig;

int rig_set_up(void **state);
int rig_tear_down(void **state);

#define RIG_TEST(name)                                                                             \
    static void name##_body(Rig *rig);                                                             \
    static void name(void **state)                                                                 \
    {                                                                                              \
        name##_body(*state);                                                                       \
    }                                                                                              \
    static void name##_body(Rig *rig)
#define RIG_CASE(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* For the start of main: does not return if this process is to be an agent or a warden. */
void rig_take_role(char **arguments);

/* Keeps the connections going meanwhile. */
void rig_sleep(Rig *rig, Duration duration);
#define RIG_AWAIT(rig, condition)                                                                  \
    for (Instant limit = clock_now() + 10 * SECOND; !(condition); rig_sleep(rig, 2 * MILLISECOND)) \
    assert_true(clock_now() < limit)

/* Returns what an agent wrote to stderr before it closed that, which the rig keeps. */
const char *rig_start_on_demand(Rig *rig);

/* Returns at once. The agent's stderr is a pipe that is full. */
void rig_start_standing(Rig *rig);

/* Starts a standing agent that is expected to give up, and returns what it says. */
const char *rig_start_in_vain(Rig *rig);

/* A child of the test that does nothing. */
pid_t rig_start_bystander(void);

pid_t rig_warden(Rig *rig);

/* The wait status of a child of the test. Orphaned wardens are such children. */
int rig_reap(Rig *rig, pid_t pid);
bool rig_has_children(void);

/* Files of the state folder. NULL text removes one. */
void rig_write(const Rig *rig, const char *name, const char *text);
bool rig_has(const Rig *rig, const char *name);

/* How often the mock fault has had this call. */
unsigned rig_calls(const Rig *rig, const char *call);

/* Connects. rig_greet says `hello` too, and rig_open then opens a run, with heartbeats. */
Caller *rig_connect(Rig *rig);
Caller *rig_greet(Rig *rig);
Caller *rig_open(Rig *rig, const char *run);

void caller_set_beating(Caller *caller, bool beating);
void caller_hang_up(Caller *caller);
bool caller_is_cut_off(const Caller *caller);

/* `members` is JSON in which ' stands for ". caller_send returns the id, and the others return
 * messages that the rig keeps. caller_ask expects success, and caller_be_denied the error given. */
int caller_send(Caller *caller, const char *type, const char *members);
const json_t *caller_reply(Caller *caller, int id);
const json_t *caller_ask(Caller *caller, const char *type, const char *members);
void caller_be_denied(Caller *caller, const char *type, const char *members, const char *code,
                      const char *part);

/* The first message of a type, waited for; and its place among all received, or -1. */
const json_t *caller_await(Caller *caller, const char *type);
int caller_order(const Caller *caller, const char *type);

/* Plans a mock fault; caller_inject prepares and applies it too. */
void caller_plan(Caller *caller, int fault, const char *marker, const char *lasts);
void caller_inject(Caller *caller, int fault, const char *marker, const char *lasts);

/* Checks that the member's compact JSON, with ' for ", holds `part`. */
void assert_member(const json_t *message, const char *key, const char *part);
