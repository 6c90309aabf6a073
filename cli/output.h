/* How a command ends: results go to stdout, complaints to stderr. */
#pragma once

#include "cli/terminal/page.h"
#include "controller/result.h"

/* Both write to stdout and return `status`, or VERDICT_ERROR if that cannot be done. */
int output_text(const char *text, int status);
int output_json(const json_t *object, int status);

/* Writes to stderr, and gives up soon if that is stuck. */
void output_aside(const char *text);

/* Adds a message, led by the program's name unless it starts with a position in a file. */
void complaint_draw(const char *message, Page *page);

/* Writes that to stderr. */
void output_complaint(const char *message);

/* Reports an error: as the JSON of a result, or on stderr. Returns its verdict. */
int output_failure(const GError *error, bool json);
