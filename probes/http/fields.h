/* The fields of a JSON reply, named by paths such as `items.0.count`. `.` is the whole. */
#pragma once

#include "common/params.h"

extern const ParamType param_field_path;   /* char * */
extern const ParamType param_field_checks; /* Node *: a map of paths to scalars */

/* NULL unless the body is one whole JSON value. */
json_t *fields_parse(const GString *body);

/* Borrowed, or NULL. */
json_t *field_find(json_t *root, const char *path);

/* A finite number, which may be in quotes. Otherwise, and for NULL, it is NAN. */
double field_number(const json_t *field);

/* Whether the field is a string of this text, or the number, truth value or null that it spells. */
bool field_equals(const json_t *field, const char *text);
