/* disk.fill: takes up a file system's space with a file that has no name. */
#include "injector/faults/faults.h"
#include "injector/load/kind.h"

static const Param params[] = {
    LOAD_PATH_ROW,
    {"size", &param_amount_ramp, LOAD_KEY(size),
     "the bytes to take, or how full to make it; the policy's min_free_disk always stays free",
     .flags = PARAM_POSITIVE, .fallback = "100%"},
    {0},
};

static bool fill_review(const Fault *fault, const Place *place, json_t *plan, GError **error)
{
    Space space;
    if (!load_review_disk(fault, place, plan, &space, error))
        return false;
    Floor floor = policies_floors(fault->policies).disk;
    if (floor.bytes > 0 || floor.share > 0)
        plan_note(plan, "space is given back as others write, so for ENOSPC the policy needs "
                        "'min_free_disk: 0'");
    return true;
}

static const LoadKind load = {LOAD_METHODS, JOB_DISK_FILL,
                              "a worker that holds a file with no name", fill_review,
                              load_count_hoard};

const FaultKind disk_fill_kind = {
    .name = "disk.fill",
    .summary = "Fills a file system of the target",
    .params = params,
    .settings_size = sizeof(LoadSettings),
    .validate = load_validate_path,
    .methods = &load.methods,
};
