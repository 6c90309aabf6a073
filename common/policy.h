/* Limits: a policy file, or an experiment's `limits`. */
#pragma once

#include "common/amount.h"
#include "common/blackout.h"
#include "common/target.h"

/* As the last word of an entry of `commands`. */
#define ANY_ARGUMENTS "..."

/* A number of hosts, or a share of a group. The other is 0. */
typedef struct {
    int64_t hosts;
    double share;
} Quorum;

typedef enum { STANCE_UNSAID, STANCE_NO, STANCE_YES } Stance;

/* An absent key is 0 or NULL, and limits nothing. */
typedef struct {
    char *origin; /* for messages: "/etc/squall/policy.yaml", "the default policy" */
    Duration max_duration;
    int64_t max_processes;
    Amount min_free_memory, min_free_disk;
    GArray *faults;  /* char *: allowed kinds, or patterns such as `net.*` */
    GArray *protect; /* Target; a bare name stands for `{process: NAME}` */
    int64_t max_hosts, max_runs;
    double max_share;
    Quorum min_healthy;
    char *group_by;
    Duration cooldown;
    GArray *blackout; /* Blackout */
    Stance require_abort;
    GArray *commands; /* GStrv */
    json_t *json;     /* what policy_from_json reads */
    Node *node;       /* the keys as written, for positions */
} Policy;

extern const Param policy_params[];

/* `flag` if not NULL, else SQUALL_POLICY, else the system's file if it exists, else NULL. The
 * path is absolute, so that it holds in a child with another working directory. */
const char *policy_path(const char *flag);

/* Reads the file, or nothing if `path` is NULL, and fills absent keys with the safe defaults. */
Policy *policy_load(const char *path, GError **error);

/* Only the keys that are written: for `limits`. */
Policy *policy_from_node(const Node *node, const char *origin, GError **error);
Policy *policy_from_json(const json_t *json, GError **error);

/* ERROR_INVALID, with the position and the nearest name, for an entry of `faults` that matches none
 * of `kinds`, which ends with NULL. */
bool policy_check_faults(const Policy *policy, const char *const *kinds, GError **error);

void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* An empty array that owns the Policy objects added to it. */
GPtrArray *policies_new(void);

/* The first of them, which is the policy file of whoever asks. It alone can lift a default. */
const Policy *policies_file(const GPtrArray *policies);

/* The label of the groups that one of `policies` speaks of, or NULL for the whole fleet. */
const char *policy_group_by(const Policy *policy, const GPtrArray *policies);

/* Whether its `faults` lets this kind be used. */
bool policy_allows(const Policy *policy, const char *kind);

/* Whether an agent may run this for a controller. Words are compared as they are written. Only the
 * agent's own policy can grant it, which is policies_file of a run's. */
bool policy_admit_command(const Policy *host_policy, char *const *argv, GError **error);

/* Several policies are in force at once, and each must agree, so one can only tighten another.
 * `policies` holds Policy. A refusal is ERROR_REFUSED, and names the limit, its origin and the
 * numbers. `target` is checked as far as its text shows; the agent checks what it resolves to. */
bool policies_admit(const GPtrArray *policies, const char *kind, const Target *target,
                    Duration duration, GError **error);
bool policies_admit_victims(const GPtrArray *policies, int64_t victims, GError **error);

/* Whether no blackout holds `start`, in seconds since 1970, or begins within `length` of it. */
bool policies_admit_time(const GPtrArray *policies, int64_t start, Duration length, GError **error);

/* Whether a run that strikes may begin now, as far as its hosts' own state does not matter: by
 * `blackout`, for the `length` that it expects, which may be 0; and by `require_abort`. */
typedef struct {
    bool guarded; /* it has an abort rule */
    bool remote;  /* it strikes hosts other than the controller's */
    Duration length;
} Venture;
bool policies_admit_venture(const GPtrArray *policies, const Venture *venture, GError **error);

/* What must stay free: the larger of the two. */
typedef struct {
    int64_t bytes;
    double share;
} Floor;

typedef struct {
    Floor memory, disk;
} Floors;

/* The highest that any of the policies sets. */
Floors policies_floors(const GPtrArray *policies);

/* The tightest value of each key, as text, for a plan. The faults that floors bound state those. */
json_t *policies_describe(const GPtrArray *policies);
