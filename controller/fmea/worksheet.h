/* An FMEA worksheet: failure modes and their scores, as YAML or as CSV from a spreadsheet. */
#pragma once

#include "common/params.h"

#define WORKSHEET_MAX_ROWS 100000

/* Text that is absent is NULL. */
typedef struct {
    char *component, *failure_mode, *cause, *effect, *mitigation;
    int64_t severity, occurrence, detection; /* 1 to 10 */
    char *experiment;                        /* a path, from the worksheet's folder */
    char *dependency; /* what the component calls, if the failure is that one's: for the map */
    unsigned row;     /* as a spreadsheet numbers it; in YAML, the line */
} FailureMode;

/* The columns, which are also the keys of an item of `modes` in YAML. */
extern const Param failure_mode_params[];

typedef struct {
    char *path, *title;
    GArray *modes;  /* FailureMode, as written */
    bool code_page; /* it was not UTF-8, and was read as Windows-1252 */
} Worksheet;

/* Fails with ERROR_INVALID, and names the row. */
Worksheet *worksheet_load(const char *path, GError **error);
Worksheet *worksheet_parse(const char *path, const char *text, size_t length, GError **error);

/* An empty one, which owns the text of the modes that are added to it. */
Worksheet *worksheet_new(const char *title);
void worksheet_free(Worksheet *worksheet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Worksheet, worksheet_free)

/* As CSV, which worksheet_parse reads back the same. */
GString *worksheet_to_csv(const Worksheet *worksheet);

static inline int failure_mode_rpn(const FailureMode *mode)
{
    return (int)(mode->severity * mode->occurrence * mode->detection);
}

/* The top-level keys of a worksheet in YAML. */
extern const Param worksheet_params[];
