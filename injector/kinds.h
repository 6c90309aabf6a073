/* The fault kinds and their parameter tables: all that the controller knows of the injector. */
#pragma once

#include "common/policy.h"

typedef struct FaultMethods FaultMethods;

/* A kind's one descriptor. */
typedef struct {
    const char *name;
    const char *summary;
    const Param *params; /* fills the settings */
    size_t settings_size;
    bool instant;      /* it strikes and is over, so it needs no `for` */
    bool halts_target; /* a command that is its target could never start */

    /* Optional: checks what no single row can. `step` is the map, for positions. */
    bool (*validate)(void *settings, const Node *step, GError **error);

    /* Optional: frees what `validate` made. */
    void (*clear)(void *settings);

    const FaultMethods *methods;
} FaultKind;

/* Ends with NULL. */
extern const FaultKind *const fault_kinds[];

typedef struct {
    Duration active, idle; /* both 0 for a steady fault */
} Pulse;

/* One fault, as asked for. */
typedef struct {
    const FaultKind *kind;
    Target target;
    Duration duration; /* `for`; 0 only if the kind is instant */
    Pulse pulse;
    void *settings;
    json_t *json; /* the keys as written, from which an agent loads the same spec */
} FaultSpec;

/* The keys that every kind has: `fault`, `target`, `for` and `pulse`. */
extern const Param fault_spec_params[];

/* ERROR_INVALID, with the nearest name, for an unknown kind. */
const FaultKind *fault_kind_find(const char *name, GError **error);

/* ERROR_INVALID for an entry of the policy's `faults` that matches no kind. */
bool policy_check_kinds(const Policy *policy, GError **error);

/* Loads a map that has a `fault` key. `others`, if not NULL, takes the caller's keys in that map.
 */
FaultSpec *fault_spec_load(const Node *step, const Binding *others, GError **error);

/* A spec is counted by reference, and lasts until each holder has freed it. */
FaultSpec *fault_spec_ref(FaultSpec *spec);
void fault_spec_free(FaultSpec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FaultSpec, fault_spec_free)

/* The fault in one line, as understood: "net.delay on cgroup shop: delay 300ms, peer :9000". */
char *fault_spec_describe(const FaultSpec *spec);

/* Whether it strikes once, so that its `for` is only a watch: an instant kind without `every`. */
bool fault_spec_is_instant(const FaultSpec *spec);

/* The time that `max_duration` limits: its `for`, unless that is only spent watching. */
static inline Duration fault_spec_harm(const FaultSpec *spec)
{
    return fault_spec_is_instant(spec) ? 0 : spec->duration;
}

/* Whether it takes in the whole host: `everything`, with neither `peer` nor `port`. */
bool fault_spec_is_sweeping(const FaultSpec *spec);

/* Sets `*filter` if a command that is started as this fault's target is to load one. */
bool fault_spec_filter(const FaultSpec *spec, GBytes **filter, GError **error);

/* Between fork and exec, as root: loads the filter, and sends its listener to the keeper on that
 * socket, which exec must close. Sets errno. */
bool filter_enter(GBytes *filter, int keeper);

/* Where the agent finds the keeper of the command in that cgroup. -1 with errno set on failure. */
int keeper_socket_listen(const char *cgroup);
void keeper_socket_remove(const char *cgroup);
