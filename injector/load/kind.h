/* What the four resource faults share: all but their keys, their plan and their figures. */
#pragma once

#include "injector/fault.h"
#include "injector/load/place.h"
#include "injector/load/space.h"

typedef struct {
    Order order;
    char *path; /* of the disk faults */
} LoadSettings;

typedef struct {
    FaultMethods methods; /* LOAD_METHODS */
    Job job;
    const char *means;

    /* Refuses a place where the fault cannot do its job. Adds notes to `plan`. */
    bool (*review)(const Fault *fault, const Place *place, json_t *plan, GError **error);

    void (*count)(const Board *board, FaultCounters *counters);
} LoadKind;

#define LOAD_KEY(member) offsetof(LoadSettings, order.member)
#define LOAD_PATH_ROW                                                                              \
    {                                                                                              \
        "path", &param_text, offsetof(LoadSettings, path),                                         \
            "a folder on the file system, as the target sees it", .flags = PARAM_REQUIRED          \
    }

#define LOAD_METHODS                                                                               \
    {                                                                                              \
        .examine = load_examine, .plan = load_plan, .prepare = load_prepare, .apply = load_apply,  \
        .renew = load_renew, .follow = load_follow, .stop = load_stop, .settle = load_settle,      \
        .gathers = load_gathers, .count = load_count, .revert = load_revert,                       \
    }

char *load_examine(Injector *injector, const FaultKind *kind, GError **error);
bool load_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error);
bool load_prepare(Fault *fault, const Selection *selection, GError **error);
bool load_apply(Fault *fault, const FaultLevel *level, GError **error);
bool load_gathers(const Fault *fault);
Instant load_renew(Fault *fault, const FaultLevel *level);
bool load_follow(Fault *fault, const Selection *selection, GError **error);
void load_stop(Fault *fault);
void load_settle(Fault *fault);
void load_count(Fault *fault, FaultCounters *counters);
bool load_revert(Fault *fault, GError **error);

/* From review.c, for the kinds' own `validate`, `review` and `count`. */
bool load_validate_path(void *settings, const Node *step, GError **error);
bool load_review_disk(const Fault *fault, const Place *place, json_t *plan, Space *space,
                      GError **error);
void load_note_controller(const Place *place, Hierarchy v1, const char *name, json_t *plan);
void load_note_space(const Space *space, const char *what, json_t *plan);
void load_count_hoard(const Board *board, FaultCounters *counters);
