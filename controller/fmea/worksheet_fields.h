/* What the two forms of a worksheet share: the fields, their names, and the checks on them. */
#pragma once

#include "controller/fmea/worksheet.h"

/* An index of failure_mode_params. */
typedef enum {
    MODE_COMPONENT,
    MODE_FAILURE,
    MODE_CAUSE,
    MODE_EFFECT,
    MODE_MITIGATION,
    MODE_SEVERITY,
    MODE_OCCURRENCE,
    MODE_DETECTION,
    MODE_EXPERIMENT,
    MODE_DEPENDENCY,
    MODE_FIELDS, /* their number, and also "none" */
} ModeField;

/* The field that a heading stands for, however it is spelt. */
ModeField mode_field_of_heading(const char *heading);

/* Whether a heading is "Experiment", or nearly. */
bool heading_resembles_experiment(const char *heading);

/* As mode_field_of_heading, but quick for a field's own name. */
ModeField mode_field_of_key(const char *key);

/* Trims a YAML scalar in place. NULL for the ways in which YAML says "nothing". */
const char *worksheet_scalar_text(char *scalar);

/* Adds a mode, given the text of each field, which may be empty or NULL. On failure `culprit` is
 * the field at fault, and the message has no position. */
bool worksheet_add_row(Worksheet *worksheet, unsigned row, const char *const *texts,
                       ModeField *culprit, GError **error);

/* Each fills an empty worksheet from decoded text. */
bool worksheet_read_csv(Worksheet *worksheet, const Source *source, GError **error);
bool worksheet_read_yaml(Worksheet *worksheet, const Source *source, GError **error);

/* The quick way through YAML. If it gives up, what it has added is to be thrown away. */
bool worksheet_skim_yaml(Worksheet *worksheet, const Source *source);
