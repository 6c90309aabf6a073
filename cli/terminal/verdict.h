/* A run's result, for people. */
#pragma once

#include "cli/terminal/lists.h"
#include "controller/result.h"

void verdict_draw(const Result *result, Page *page);

/* The list of what should have been undone, if there is any. `left` is an array of sentences. */
void left_draw(const json_t *left, Page *page);

/* A section with one line for each limit. `limits` maps keys to text. */
void limits_draw(json_t *limits, Page *page);

Mark step_mark(const StepResult *step);

/* "1 hit", "1204 hits" */
UnitText hits_format(uint64_t affected);
