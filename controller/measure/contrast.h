/* A condition with `control`: the hosts that are struck, against those that nothing touches. */
#pragma once

#include "controller/measure/window.h"

/* What one of a probe's hosts is to such a condition. */
typedef enum { SIDE_STRUCK, SIDE_CONTROL, SIDE_NEITHER } Side;

typedef struct Contrast Contrast;

/* `sides` has a Side for each of the probe's hosts, and is copied. */
Contrast *contrast_new(const Condition *condition, const GByteArray *sides, bool slides);
void contrast_free(Contrast *contrast);

/* For a host that is no control. True if that changes its side. */
bool contrast_mark(Contrast *contrast, unsigned host, bool struck);
bool contrast_has_struck(const Contrast *contrast);

/* As for a window. Nothing is taken while no host is struck, so both sides cover the same time. */
void contrast_add(Contrast *contrast, const Observation *observation, Instant at);
void contrast_slide(Contrast *contrast, Instant from);

/* Each side must have `needed` samples. */
Reading contrast_judge(const Contrast *contrast, Duration span, uint64_t needed);

/* As window_report, with the figures of both sides. */
CheckResult contrast_report(const Contrast *contrast, const Reading *reading);
