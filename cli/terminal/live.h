/* The picture of a run that is redrawn on a terminal. */
#pragma once

#include "cli/terminal/page.h"
#include "controller/observer.h"

/* Remembers the probes' past, for the sparklines. */
typedef struct Live Live;

Live *live_new(void);
void live_free(Live *live);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Live, live_free)

/* Takes in the next snapshot, and draws it in lines that fit the page's width. */
void live_draw(Live *live, const Snapshot *snapshot, Page *page);

/* "p95 3ms  ok 100%  p50 1ms  200/s": as many of them as fit. */
void figures_draw(const ProbeFigures *figures, Page *page);
