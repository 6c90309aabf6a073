/* The life of a resource fault in the agent: placing a worker, and keeping it with the target. */
#include "injector/load/kind.h"

#include <sys/stat.h>

#include "injector/load/crew.h"

typedef struct {
    Crew crew;
    Place *place; /* NULL while the target has no process */
    dev_t device; /* of the worker's file */
    atomic_bool missed_target;
} Load;

static const LoadKind *load_kind(const FaultKind *kind)
{
    return (const LoadKind *)kind->methods;
}

char *load_examine(G_GNUC_UNUSED Injector *injector, const FaultKind *kind, GError **error)
{
    Space space;
    if (load_kind(kind)->job != JOB_CPU && !space_of_memory("", (Floor){0}, &space, error))
        return NULL;
    return g_strdup(load_kind(kind)->means);
}

/* A load falls on all that share the cgroup, so it cannot leave a protected process out. */
static bool selection_admit(const Selection *selection, GError **error)
{
    return !selection->protection ||
           raise_error(error, ERROR_REFUSED, "the load would fall on the whole target, but %s",
                       selection->protection);
}

/* `plan` may be NULL. */
static Place *load_locate(const Fault *fault, const Selection *selection, json_t *plan,
                          GError **error)
{
    g_autoptr(json_t) notes = plan ? json_incref(plan) : json_pack("{s[]}", "notes");
    g_autoptr(Place) place = place_find(fault->spec->target.everything ? NULL : selection, error);
    if (!place || !load_kind(fault->spec->kind)->review(fault, place, notes, error))
        return NULL;
    return g_steal_pointer(&place);
}

bool load_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error)
{
    g_autoptr(Place) place =
        selection_admit(selection, error) ? load_locate(fault, selection, plan, error) : NULL;
    if (!place)
        return false;
    json_object_set_new(plan, "means", json_string(load_kind(fault->spec->kind)->means));
    if (!fault->spec->target.everything)
        plan_note(plan, "the worker runs in cgroup %s, beside PID %d",
                  place->names[HIERARCHY_UNIFIED] ?: "/", place->anchor.pid);
    return true;
}

/* A filler can change cgroups, unless its file is memory, which the new limit would not bound. */
static bool load_can_stay(const Load *load, const Place *place, int file)
{
    const Board *board = load->crew.board;
    if (load->place && place_has_same_cgroups(place, load->place))
        return true;
    Space space;
    return board->job == JOB_DISK_FILL && space_of_disk(file, "", &board->floors, &space, NULL) &&
           (!space.in_memory ||
            g_str_equal(board->memory_cgroup, place_folder(place, HIERARCHY_MEMORY) ?: ""));
}

/* Has a worker at work in `place`. One that is there already stays if it can. */
static bool load_staff(const Fault *fault, const Place *place, GError **error)
{
    Load *load = fault->state;
    Crew *crew = &load->crew;
    const char *path = ((const LoadSettings *)fault->spec->settings)->path;
    auto_fd file = path ? place_create_file(place, path, error) : -1;
    struct stat status = {0};
    if (path && file < 0)
        return false;
    if (path && fstat(file, &status) < 0)
        return raise_errno(error, errno, "cannot look at a file in %s", path);
    if (crew->pidfd >= 0 && status.st_dev == load->device && load_can_stay(load, place, file))
        return place_admit(place, crew->pid, error);

    if (!crew_dismiss(crew, error) || !crew_check(crew, error))
        return false;
    load->device = status.st_dev;
    g_strlcpy(crew->board->memory_cgroup, place_folder(place, HIERARCHY_MEMORY) ?: "",
              sizeof crew->board->memory_cgroup);
    if (!crew_start(crew, file, error) ||
        (crew->pidfd >= 0 && !place_admit(place, crew->pid, error)))
        return false;
    crew->board->shift = SHIFT_WORKING;
    return true;
}

static bool load_move_in(const Fault *fault, const Selection *selection, GError **error)
{
    Load *load = fault->state;
    g_autoptr(Place) place = load_locate(fault, selection, NULL, error);
    if (!place || !load_staff(fault, place, error))
        return false;
    place_free(load->place);
    fd_clear(&load->crew.host);
    load->crew.host = process_open(&place->anchor);
    load->place = g_steal_pointer(&place);
    return true;
}

/* Leaves the cgroups of a target that has ended, so that they are empty and can be removed. A disk
 * stays full meanwhile, as it would if something else had filled it. */
static bool load_move_out(Load *load, GError **error)
{
    if (!load->place)
        return true;
    g_clear_pointer(&load->place, place_free);
    if (load->crew.board->job != JOB_DISK_FILL || load->crew.pidfd < 0) {
        load->missed_target = true;
        return crew_dismiss(&load->crew, error);
    }
    fd_clear(&load->crew.host);
    g_autoptr(Place) home = place_find(NULL, error);
    return home && place_admit(home, load->crew.pid, error);
}

bool load_prepare(Fault *fault, const Selection *selection, GError **error)
{
    Load *load = fault->state = g_new0(Load, 1);
    if (!crew_init(&load->crew, error))
        return false;
    Board *board = load->crew.board;
    board->job = load_kind(fault->spec->kind)->job;
    board->order = ((const LoadSettings *)fault->spec->settings)->order;
    board->floors = policies_floors(fault->policies);
    return selection_admit(selection, error) && load_move_in(fault, selection, error);
}

Instant load_renew(Fault *fault, const FaultLevel *level)
{
    Board *board = ((Load *)fault->state)->crew.board;
    board->progress = level->progress;
    board->idle = level->idle;
    board->until = level->until;
    return NEVER;
}

bool load_apply(Fault *fault, const FaultLevel *level, G_GNUC_UNUSED GError **error)
{
    load_renew(fault, level);
    return true;
}

bool load_gathers(const Fault *fault)
{
    const Board *board = ((const Load *)fault->state)->crew.board;
    return (board->job == JOB_MEMORY || board->job == JOB_DISK_FILL) && !board->risen &&
           board->shift == SHIFT_WORKING;
}

bool load_follow(Fault *fault, const Selection *selection, GError **error)
{
    Load *load = fault->state;
    if (!crew_check(&load->crew, error) || !selection_admit(selection, error))
        return false;
    if (fault->spec->target.everything || (load->place && place_is_current(load->place, selection)))
        return true;
    const Process *anchor = selection_anchor(selection);
    g_autoptr(GError) failure = NULL;
    if (anchor && load_move_in(fault, selection, &failure))
        return true;
    /* A target that is restarting may end again while the worker moves in. */
    if (anchor && process_is_running(anchor)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    return load_move_out(load, error);
}

void load_stop(Fault *fault)
{
    ((Load *)fault->state)->crew.board->ended = true;
}

void load_settle(Fault *fault)
{
    crew_dismiss(&((Load *)fault->state)->crew, NULL);
}

void load_count(Fault *fault, FaultCounters *counters)
{
    Load *load = fault->state;
    const Board *board = load->crew.board;
    load_kind(fault->spec->kind)->count(board, counters);
    counters->matched = MAX(counters->matched, counters->affected);
    if (board->bounds & BOUND_HOST_MEMORY)
        counters_note(counters, "stopped short, to leave the host the policy's min_free_memory");
    if (board->bounds & BOUND_CGROUP_MEMORY)
        counters_note(counters, "stopped short, to stay min_free_memory below the cgroup's limit");
    if (board->bounds & BOUND_DISK)
        counters_note(counters, "stopped short, to leave the policy's min_free_disk");
    if (load->missed_target || load->crew.evicted)
        counters_note(counters, "there was no load while the target had no process");
    /* A death in the last moments comes too late to abort the run, and must not pass either. */
    const GError *loss = load->crew.loss;
    if (loss) {
        counters->affected = 0;
        counters_note(counters, "%s", loss->message);
    }
}

bool load_revert(Fault *fault, GError **error)
{
    Load *load = fault->state;
    bool gone = crew_dismiss(&load->crew, error);
    crew_clear(&load->crew);
    place_free(load->place);
    g_free(load);
    return gone;
}
