/* The checks, notes and figures that several resource faults have in common. */
#include "injector/load/kind.h"

bool load_validate_path(void *settings, const Node *step, GError **error)
{
    return g_path_is_absolute(((const LoadSettings *)settings)->path) ||
           node_fail(error, node_get(step, "path"),
                     "'path' must start with /, since it is looked up as the target sees it");
}

void load_note_controller(const Place *place, Hierarchy v1, const char *name, json_t *plan)
{
    if (!place_has_controller(place, v1, name))
        plan_note(plan,
                  "the target's cgroup has no %s controller, so the load counts against no limit "
                  "of its own: write +%s to its parent's cgroup.subtree_control",
                  name, name);
}

void load_note_space(const Space *space, const char *what, json_t *plan)
{
    plan_note(plan, "%s is %s, with %s in use; the floors leave %s to take", what,
              units_format(UNIT_SIZE, (double)space->total).text,
              units_format(UNIT_SIZE, (double)space->used).text,
              units_format(UNIT_SIZE, (double)MAX(space->room, 0)).text);
}

bool load_review_disk(const Fault *fault, const Place *place, json_t *plan, Space *space,
                      GError **error)
{
    const LoadSettings *settings = fault->spec->settings;
    const Floors floors = policies_floors(fault->policies);
    auto_fd file = place_create_file(place, settings->path, error);
    if (file < 0 ||
        !space_of_disk(file, place_folder(place, HIERARCHY_MEMORY) ?: "", &floors, space, error))
        return false;
    if (space->total == 0)
        return raise_error(error, ERROR_REFUSED,
                           "the file system of %s has no size, so no floor can be kept: mount it "
                           "with one",
                           settings->path);
    load_note_space(space, "the file system", plan);
    if (space->in_memory)
        load_note_controller(place, HIERARCHY_MEMORY, "memory", plan);
    return true;
}

void load_count_hoard(const Board *board, FaultCounters *counters)
{
    counters->affected = (uint64_t)board->done;
    counters->matched = (uint64_t)board->asked;
    counters_detail(counters, "held_bytes", (uint64_t)board->held);
    counters_detail(counters, "peak_bytes", counters->affected);
    if (board->ended && !counters->matched)
        counters_note(counters, "it took nothing: use was at that level already, or time ran out");
}
