/* The run's claim on the budget that it shares with other runs. */
#include "controller/runner/state.h"

static void booking_change(Runner *runner, RecordChange change)
{
    const World *world = runner->setup.world;
    runner->booking.busy = true;
    world->record_change(world->context, change, runner);
}

static bool record_copy(void *context, json_t *record, GError **error G_GNUC_UNUSED)
{
    Booking *booking = &((Runner *)context)->booking;
    json_decref(booking->earlier);
    booking->earlier = json_deep_copy(record);
    return true;
}

void booking_read(Runner *runner)
{
    booking_change(runner, record_copy);
}

static bool record_claim(void *context, json_t *record, GError **error)
{
    const Runner *runner = context;
    const Reckoning reckoning = {runner->census, runner->setup.store, runner->booking.earlier,
                                 runner->policies, g_get_real_time() / G_USEC_PER_SEC};
    return budget_claim(record, &reckoning, &runner->booking.claim, error);
}

static void booking_draw_up(Runner *runner)
{
    Booking *booking = &runner->booking;
    booking->claim = (Claim){runner->setup.id, runner->experiment->name, .hosts = booking->struck};
    PTR_ARRAY_FOREACH (const Post, post, runner->posts)
        if (post->struck && post->host->name)
            g_ptr_array_add(booking->struck, (Host *)post->host);
    PTR_ARRAY_FOREACH (const Task, task, runner->tasks) {
        const Step *step = task->step;
        if (step->fault)
            booking->claim.longest = MAX(booking->claim.longest, step->fault->duration);
        if (task->posts && step->hosts && step->hosts->group &&
            task->results == runner->result->steps && task->posts->len == booking->struck->len)
            booking->claim.group = step->hosts->group;
    }
}

bool booking_rehearse(Runner *runner, GError **error)
{
    booking_draw_up(runner);
    g_autoptr(json_t) record = json_deep_copy(runner->booking.earlier);
    return record_claim(runner, record, error);
}

void booking_claim(Runner *runner)
{
    runner->booking.claimed = true;
    booking_change(runner, record_claim);
}

static bool record_release(void *context, json_t *record, GError **error G_GNUC_UNUSED)
{
    const Runner *runner = context;
    budget_release(record, runner->setup.id, runner->booking.unconfirmed);
    return true;
}

bool booking_release(Runner *runner)
{
    Booking *booking = &runner->booking;
    if (!booking->busy && booking->claimed) {
        booking->claimed = false;
        booking_change(runner, record_release);
    }
    return !booking->busy;
}

/* A claim that cannot be given back is dropped by the next run that finds it to be over. */
void booking_on_recorded(Runner *runner, const GError *error)
{
    runner->booking.busy = false;
    if (!error || runner->closing)
        return;
    runner->booking.claimed = false;
    runner_stop(runner, verdict_of_error(error), "%s", error->message);
}

void booking_clear(Booking *booking)
{
    json_decref(booking->earlier);
    g_ptr_array_unref(booking->struck);
    g_ptr_array_unref(booking->unconfirmed);
}
