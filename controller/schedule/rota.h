/* One controller's part in the schedules of the shared record: a state machine that is told the
 * time, and says what to start. It reads no clock and starts nothing itself. For one thread at a
 * time.
 *
 * Under `controllers`, the record has {host, beat, busy: {NAME: true}} for each controller that is
 * up. Under `schedules` it has for each experiment {timetable, last, leader, running, suspended},
 * where every slot up to the time `last` has been dealt with. */
#pragma once

#include "controller/fleet/record/store.h"
#include "controller/schedule/timetable.h"

#define ROTA_BEAT_TIME (5 * SECOND)
#define ROTA_SILENCE_TIME (30 * SECOND) /* after which a controller counts as dead */
#define ROTA_GRACE_SECONDS 60           /* how late a run may start */
#define ROTA_MAX_MISSES 10              /* that are reported in a row with one reason */

/* A scheduled experiment, as it is at this moment. */
typedef struct {
    char *name, *path;
    Timetable *timetable;
    char *hindrance; /* why it may not start now, or NULL */
    bool busy;       /* this controller is running it, on whoever's orders */
} Duty;

typedef struct {
    const Duty *duty;
    int64_t due;
    char *reason; /* why it was missed; NULL if it is this controller's to start */
} Slot;

typedef struct {
    int64_t now;     /* on the wall clock, in seconds since 1970 */
    Instant instant; /* on one that is never set */
    GArray *duties;  /* Duty */

    /* What came of it. */
    GArray *slots; /* Slot */
    json_t *record;
} Turn;

/* With no duties yet. It owns the members of those that are added. */
Turn *turn_new(int64_t now, Instant instant);
void turn_free(Turn *turn);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Turn, turn_free)

typedef struct Rota Rota;

Rota *rota_new(const char *host);
void rota_free(Rota *rota);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rota, rota_free)

/* To be called about once a second. It makes one change to the record, and gives no slots unless
 * that went through. Each slot to start must be followed by rota_end. */
bool rota_turn(Rota *rota, Store *store, Turn *turn, GError **error);

/* For the next turn to record. `run` and `verdict` are NULL if it was not started after all. */
void rota_end(Rota *rota, const char *name, const char *run, const char *verdict);

/* From the next turn on it takes no slots, and hands over each schedule whose run has ended. */
void rota_retire(Rota *rota);

/* Whether the record has nothing of this controller, so that a turn with no duties is needless. */
bool rota_is_absent(const Rota *rota);

/* Whether it led any schedule at its last turn. */
bool rota_leads(const Rota *rota);

/* Lifts a suspension, or frees a schedule that a wrong clock has left far ahead of `now`.
 * ERROR_REFUSED if there is neither. */
bool rota_resume(Store *store, const char *name, int64_t now, GError **error);

/* Whether a schedule of the record has dealt with slots that lie far ahead of `now`. */
bool schedule_is_ahead(const json_t *schedule, int64_t now);
