#include "controller/fleet/record/store.h"

#include "common/path.h"
#include "common/protocol.h"
#include "common/units.h"

#define CONTENTION_PATIENCE (10 * SECOND)
#define LONGEST_PAUSE_MICROSECONDS 20000

void store_free(Store *store)
{
    if (!store)
        return;
    g_autofree char *id = g_steal_pointer(&store->id);
    g_autofree char *remedy = g_steal_pointer(&store->remedy);
    store->methods->free(store);
}

static bool record_is_sound(const json_t *record)
{
    const json_t *halted = json_object_get(record, "halted");
    json_t *claims = json_object_get(record, "claims");
    const char *run;
    json_t *claim;
    json_object_foreach (claims, run, claim)
        if (!json_is_object(json_object_get(claim, "hosts")))
            return false;
    return message_integer(record, "version") == RECORD_VERSION &&
           (!halted || json_is_boolean(halted)) && (!claims || json_is_object(claims));
}

static bool record_check(const Store *store, const json_t *record, GError **error)
{
    if (message_integer(record, "version") > RECORD_VERSION)
        return raise_error(error, ERROR_REFUSED,
                           "a later Squall wrote the record of the budget and the halt; use that "
                           "version on every controller");
    return record_is_sound(record) ||
           raise_error(error, ERROR_FAILED,
                       "the record of the budget and the halt is damaged, so the fleet may be "
                       "halted; once no run is going on, %s, and run 'squall halt' if it was",
                       store->remedy ?: "delete the record");
}

static json_t *record_fetch(Store *store, uint64_t *revision, GError **error)
{
    g_autoptr(json_t) record = store->methods->read(store, revision, error);
    if (!record || (*revision != 0 && !record_check(store, record, error)))
        return NULL;
    return g_steal_pointer(&record);
}

json_t *store_read(Store *store, GError **error)
{
    return record_fetch(store, &(uint64_t){0}, error);
}

static SwapOutcome store_try_change(Store *store, RecordChange change, void *context,
                                    GError **error)
{
    uint64_t revision = 0;
    g_autoptr(json_t) before = record_fetch(store, &revision, error);
    if (!before)
        return SWAP_FAILED;
    g_autoptr(json_t) record = json_deep_copy(before);
    bool agreed = change(context, record, error);
    SwapOutcome outcome = SWAP_DONE;
    if (!json_equal(record, before)) {
        json_object_set_new(record, "version", json_integer(RECORD_VERSION));
        outcome = store->methods->swap(store, record, revision, agreed ? error : NULL);
    }
    return agreed ? outcome : SWAP_FAILED;
}

bool store_change(Store *store, RecordChange change, void *context, GError **error)
{
    Instant deadline = clock_now() + CONTENTION_PATIENCE;
    for (int pause = 500; clock_now() < deadline;
         pause = MIN(2 * pause, LONGEST_PAUSE_MICROSECONDS)) {
        SwapOutcome outcome = store_try_change(store, change, context, error);
        if (outcome != SWAP_OUTDATED)
            return outcome == SWAP_DONE;
        g_usleep((gulong)g_random_int_range(0, pause));
    }
    return raise_error(error, ERROR_FAILED,
                       "other controllers kept changing the record of the budget for %s; try again",
                       duration_format(CONTENTION_PATIENCE).text);
}

const char *controller_directory(void)
{
    if (geteuid() == 0 || path_from_environment("SQUALL_STATE_DIR"))
        return state_directory();
    g_autofree char *path = g_build_filename(g_get_user_state_dir(), "squall", NULL);
    return path_absolute(path);
}
