/* What the kinds that signal processes have in common. */
#pragma once

#include "injector/fault.h"
#include "injector/targets/victims.h"

/* How many victims the counters name. */
#define VICTIMS_LISTED 100

/* A kind's `examine`. */
char *signals_examine(Injector *injector, const FaultKind *kind, GError **error);

/* Whether the target is a `unit` or `container` that neither `count` nor another key narrows. */
bool signals_aim_at_service(const Fault *fault, const Selection *selection, VictimCount count);

/* Fills a plan for `victims`, which holds Process. Refuses if they cannot be signalled. */
bool signals_plan(Fault *fault, const Selection *selection, GArray *victims, json_t *plan,
                  GError **error);

/* Adds "2 processes WHAT" to an array of notes, unless there are none. */
void notes_add_processes(json_t *notes, unsigned count, const char *what);

/* True of a zombie too, although signalling one succeeds. */
bool pidfd_ends_within(int pidfd, Duration patience);
