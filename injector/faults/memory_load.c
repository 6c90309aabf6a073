/* memory.load: holds memory that is charged to the target. */
#include "injector/faults/faults.h"
#include "injector/load/kind.h"

static const Param params[] = {
    {"size", &param_amount_ramp, LOAD_KEY(size),
     "the bytes to take, or the share of the limit to bring use up to",
     .flags = PARAM_REQUIRED | PARAM_POSITIVE},
    {0},
};

static bool memory_review(const Fault *fault, const Place *place, json_t *plan, GError **error)
{
    const char *cgroup = place_folder(place, HIERARCHY_MEMORY);
    if (!fault->spec->target.everything && !(cgroup && cgroup_counts_memory(cgroup)))
        return raise_error(
            error, ERROR_REFUSED,
            "the target's cgroup has no memory controller in sight, so the load would fall on "
            "others: %s, or load the host with 'target: everything'",
            place->names[HIERARCHY_MEMORY]
                ? "mount the v1 memory hierarchy"
                : "write +memory to its parent's cgroup.subtree_control");
    Space space;
    if (!space_of_memory(cgroup ?: "", policies_floors(fault->policies).memory, &space, error))
        return false;
    load_note_space(&space, space.limited ? "the memory limit" : "with no limit, the host's memory",
                    plan);
    return true;
}

static const LoadKind load = {LOAD_METHODS, JOB_MEMORY,
                              "a worker that holds memory, in the target's cgroups", memory_review,
                              load_count_hoard};

const FaultKind memory_load_kind = {
    .name = "memory.load",
    .summary = "Takes memory from the target",
    .params = params,
    .settings_size = sizeof(LoadSettings),
    .methods = &load.methods,
};
