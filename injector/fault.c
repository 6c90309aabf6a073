/* The part of a fault's life that is the same for every kind. */
#include "injector/fault.h"

#include <stdatomic.h>

#include "common/format.h"
#include "common/protocol.h"
#include "injector/lease.h"

typedef enum {
    STAGE_NEW,
    STAGE_HALF_PREPARED, /* the kind's `prepare` is under way, or has failed */
    STAGE_PREPARED,
    STAGE_REVERTED,
} Stage;

/* No lock: each member has one thread that writes it, and `stage` publishes the worker's work. */
struct FaultCourse {
    /* The worker's. */
    _Atomic Stage stage;
    Selector *selector;
    json_t *final_counters;
    GError *revert_error;

    /* The loop's. */
    atomic_bool stopped;
    bool applied;
    Lease lease;
};

Fault *fault_new(Injector *injector, FaultSpec *spec, GPtrArray *policies, uint64_t seed)
{
    Fault *fault = g_new(Fault, 1);
    *fault = (Fault){
        .injector = injector,
        .spec = spec,
        .policies = g_ptr_array_ref(policies),
        .seed = seed,
        .course = g_new0(FaultCourse, 1),
    };
    fault->course->selector = selector_new(&spec->target, policies);
    return fault;
}

const FaultSpec *fault_spec(const Fault *fault)
{
    return fault->spec;
}

static const FaultMethods *fault_methods(const Fault *fault)
{
    return fault->spec->kind->methods;
}

/* The target as it is now, if the policies allow the fault and there is something to strike. */
static Selection *fault_select(Fault *fault, GError **error)
{
    const FaultSpec *spec = fault->spec;
    if (!policies_admit(fault->policies, spec->kind->name, &spec->target, fault_spec_harm(spec),
                        error))
        return NULL;
    g_autoptr(Selection) selection = selector_resolve(fault->course->selector, error);
    if (selection && selection->empty) {
        g_set_error_literal(error, SQUALL_ERROR, ERROR_REFUSED, selection->empty);
        return NULL;
    }
    return g_steal_pointer(&selection);
}

json_t *fault_plan(Fault *fault, GError **error)
{
    g_autoptr(Selection) selection = fault_select(fault, error);
    if (!selection)
        return NULL;
    g_autofree char *summary = fault_spec_describe(fault->spec);
    g_autoptr(json_t) plan = json_pack("{so so sI s[]}", "summary", json_text(summary), "processes",
                                       processes_to_json(selection->processes), "process_count",
                                       (json_int_t)selection->processes->len, "notes");
    if (!fault_methods(fault)->plan(fault, selection, plan, error))
        return NULL;
    return g_steal_pointer(&plan);
}

bool fault_prepare(Fault *fault, GError **error)
{
    if (fault->course->stage != STAGE_NEW)
        return raise_error(error, ERROR_FAILED, "a fault can be prepared only once");
    g_autoptr(Selection) selection = fault_select(fault, error);
    if (!selection)
        return false;
    fault->course->stage = STAGE_HALF_PREPARED;
    if (!fault_methods(fault)->prepare(fault, selection, error))
        return false;
    fault->course->stage = STAGE_PREPARED;
    return true;
}

bool fault_apply(Fault *fault, GError **error)
{
    FaultCourse *course = fault->course;
    const FaultSpec *spec = fault->spec;
    if (course->stopped || course->applied || course->stage != STAGE_PREPARED)
        return raise_error(error, ERROR_FAILED, "only a prepared fault can start, and only once");
    course->lease = lease_start(clock_now(), spec->duration, spec->pulse);
    course->applied = true;
    if (fault_methods(fault)->apply(fault, &course->lease.level, error))
        return true;
    /* It may have started in part. */
    fault_stop(fault);
    return false;
}

FaultState fault_renew(Fault *fault, Instant *next)
{
    Lease *lease = &fault->course->lease;
    *next = NEVER;
    if (!fault->course->applied || fault->course->stopped)
        return lease->state == FAULT_EXPIRED ? FAULT_EXPIRED : FAULT_DONE;

    Instant now = clock_now(), until = lease->level.until;
    if (lease_renew(lease, now) != FAULT_ACTIVE)
        return lease->state;
    const FaultMethods *methods = fault_methods(fault);
    Instant wanted = methods->renew ? methods->renew(fault, &lease->level) : NEVER;

    /* If this thread stalled just now, the fault lapsed before the renewal reached the kernel. */
    if (until < lease->end && clock_now() >= until)
        lease->state = FAULT_EXPIRED;
    else
        *next = MIN(wanted, lease_next(lease, now));
    return lease->state;
}

bool fault_follow(Fault *fault, GError **error)
{
    FaultCourse *course = fault->course;
    if (!fault_methods(fault)->follow || course->stage != STAGE_PREPARED || course->stopped)
        return true;
    g_autoptr(Selection) selection = selector_resolve(course->selector, error);
    return selection && fault_methods(fault)->follow(fault, selection, error);
}

void fault_stop(Fault *fault)
{
    bool was_stopped = atomic_exchange(&fault->course->stopped, true);
    if (!was_stopped && fault->course->applied && fault_methods(fault)->stop)
        fault_methods(fault)->stop(fault);
}

bool fault_gathers(const Fault *fault)
{
    return fault_methods(fault)->gathers && fault_methods(fault)->gathers(fault);
}

bool fault_lingers(const Fault *fault)
{
    return fault->course->applied && fault_methods(fault)->lingers &&
           fault_methods(fault)->lingers(fault);
}

void counters_detail(FaultCounters *counters, const char *name, uint64_t number)
{
    json_object_set_new(counters->details, name, json_integer((json_int_t)number));
}

void counters_note(FaultCounters *counters, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    json_array_append_new(counters->notes, json_text(text));
}

void plan_note(json_t *plan, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    json_array_append_new(json_object_get(plan, "notes"), json_text(text));
}

json_t *fault_counters(Fault *fault)
{
    Stage stage = fault->course->stage;
    if (stage == STAGE_REVERTED)
        return json_deep_copy(fault->course->final_counters);
    FaultCounters counters = {.details = json_object(), .notes = json_array()};
    if (stage == STAGE_PREPARED)
        fault_methods(fault)->count(fault, &counters);
    return json_pack("{sI sI so so ss*}", "matched", (json_int_t)counters.matched, "affected",
                     (json_int_t)counters.affected, "details", counters.details, "notes",
                     counters.notes, "doubt", counters.doubt);
}

bool fault_revert(Fault *fault, GError **error)
{
    FaultCourse *course = fault->course;
    if (course->stage != STAGE_REVERTED) {
        bool touched = course->stage != STAGE_NEW;
        if (course->stage == STAGE_PREPARED && fault_methods(fault)->settle)
            fault_methods(fault)->settle(fault);
        course->final_counters = fault_counters(fault);
        course->stage = STAGE_REVERTED;
        if (touched && !fault_methods(fault)->revert(fault, &course->revert_error) &&
            !course->revert_error)
            g_set_error(&course->revert_error, SQUALL_ERROR, ERROR_FAILED, "cannot undo %s",
                        fault->spec->kind->name);
        fault->state = NULL;
    }
    if (course->revert_error)
        g_propagate_error(error, g_error_copy(course->revert_error));
    return !course->revert_error;
}

void fault_free(Fault *fault)
{
    if (!fault)
        return;
    target_selector_free(fault->course->selector);
    json_decref(fault->course->final_counters);
    g_clear_error(&fault->course->revert_error);
    g_free(fault->course);
    fault_spec_free(fault->spec);
    g_ptr_array_unref(fault->policies);
    g_free(fault);
}
