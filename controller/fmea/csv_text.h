/* CSV, with no knowledge of what the columns mean. */
#pragma once

#include "common/error.h"

/* As many as a spreadsheet has. */
#define CSV_MAX_COLUMNS 16384

/* Cells have no blanks around them, and what csv_add_line guarded is as it was before. */
typedef struct {
    unsigned number; /* as a spreadsheet shows it: empty rows count, breaks inside cells do not */
    char *const *cells;
    size_t count;
} CsvRow;

/* Returns false to stop, with or without an error. The row is valid until it returns. */
typedef bool (*CsvVisit)(const CsvRow *row, void *data, GError **error);

/* A copy of `text` whose lines end with LF, without Excel's `sep=` line. `separator` becomes the
 * character that this line names, or 0. */
char *csv_prepare(const char *text, char *separator);

/* Visits each row of prepared text. False if it stopped early. Messages begin "row N". */
bool csv_visit_rows(const char *text, char separator, CsvVisit visit, void *data, GError **error);

/* Adds one line of CSV, in which no cell can become a formula. A NULL cell is empty. */
void csv_add_line(GString *csv, const char *const *cells, size_t count);

/* "A" for 0, "AA" for 26. */
char *csv_column_name(size_t index);

/* Removes the blanks around UTF-8 text, no-break spaces among them. Returns its new start. */
char *csv_trim(char *text);
