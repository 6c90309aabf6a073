/* What the history holds, for people. */
#pragma once

#include "cli/terminal/page.h"
#include "common/cleanup.h"

void past_runs_draw(const json_t *summaries, Page *page);
void past_trends_draw(const json_t *trends, Page *page);
void past_run_draw(const json_t *dossier, Page *page);
