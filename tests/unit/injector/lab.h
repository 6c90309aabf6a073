/* Processes, cgroups, namespaces and files that last for one test. */
#pragma once

#include "injector/fault.h"
#include "tests/unit/checks.h"

typedef struct {
    char *folder;         /* empty at first */
    char *name;           /* a process name that nothing else on the host has */
    char *cgroup_root;    /* NULL until lab_cgroup is called */
    char *cgroup;         /* the lab's own, below that root; it is named as a slice */
    GArray *children;     /* pid_t */
    GPtrArray *policies;  /* Policy; empty at first */
    GPtrArray *leftovers; /* strings that are freed with the lab */
    Target target;
    Selector *selector;
    Selection *selection;
} Lab;

int lab_set_up(void **state);
int lab_tear_down(void **state);
#define lab_test(test) cmocka_unit_test_setup_teardown(test, lab_set_up, lab_tear_down)

const char *lab_format(Lab *lab, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Fails unless the condition comes true within some seconds. */
#define assert_soon(condition)                                                                     \
    for (Instant deadline = clock_now() + 15 * SECOND; !(condition); g_usleep(10000))              \
    assert_true(clock_now() < deadline)

/* Writes a file, with its folders. A relative path starts at the lab's folder. */
const char *lab_write(Lab *lab, const char *path, const char *text);

/* The next three skip the test without root. */

/* Moves the test into new mount and network namespaces, with an empty /run. */
void lab_isolate(void);

/* Makes a namespace as `ip netns add` would, with loopback up. After lab_isolate. */
void lab_add_netns(Lab *lab, const char *name);
void lab_delete_netns(Lab *lab, const char *name);

/* Makes a cgroup below the lab's own, and returns its full path. */
const char *lab_cgroup(Lab *lab, const char *path);

/* A child that waits for signals. Each member is optional. */
typedef struct {
    const char *name;
    const char *cgroup; /* a full path */
    const char *netns;  /* a name */
    uid_t uid;
    bool (*set_up)(const void *context); /* runs in the child */
    const void *context;
    const char *program; /* is run with `arguments` */
    const char *const *arguments;
} Child;

/* Returns once the child is as described. */
pid_t lab_spawn(Lab *lab, Child child);
void lab_kill(Lab *lab, pid_t pid);

/* Waits for a child's end, and returns the signal that ended it. */
int lab_reap(Lab *lab, pid_t pid);
bool child_is_alive(pid_t pid);

void lab_add_policy(Lab *lab, const char *yaml);

/* Resolves a new target, or the same one again. The lab owns the result. */
const Selection *lab_select(Lab *lab, const char *format, ...) G_GNUC_PRINTF(2, 3);
const Selection *lab_resolve(Lab *lab);

/* Checks that an array of Process holds exactly the given ids. */
#define assert_pids(processes, ...)                                                                \
    assert_pid_list(processes, (const pid_t[]){__VA_ARGS__, 0}, __LINE__)
void assert_pid_list(GArray *processes, const pid_t *pids, int line);
