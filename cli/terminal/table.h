/* Rows of text, in columns as wide as their cells. */
#pragma once

#include "cli/terminal/page.h"

/* An array of rows, each a GStrv that it owns. The first is a copy of `titles`, which ends with
 * NULL; the others must have as many cells. */
GPtrArray *table_new(const char *const *titles);

/* Where each column starts. A cell of more than `widest` columns does not widen its own. */
int *table_measure(const GPtrArray *table, int widest, const Page *page);

/* Moves on to a column's start, or leaves a gap after a cell that has run past that. */
void table_move(const int *starts, unsigned column, Page *page);

/* One row, all in one tone. */
void table_draw_row(char *const *cells, const int *starts, Tone tone, Page *page);
