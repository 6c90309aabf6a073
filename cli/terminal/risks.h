/* A ranking of failure modes, for people. */
#pragma once

#include "cli/terminal/page.h"
#include "controller/fmea/ranking.h"

void risks_draw(const Ranking *ranking, Page *page);

/* The `runs` of a Campaign. */
void risks_draw_runs(const json_t *runs, Page *page);

/* Names the rows above `max_rpn` that have not held. */
void risks_draw_unproven(const Ranking *ranking, int64_t max_rpn, Page *page);
