/* The syntax that a query and a page of metrics share: `name{label="text", ...}`. Each function
 * moves `*at` past what it has read, and never past a line's end. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"

typedef struct {
    char *name, *text;
    bool negated, is_pattern; /* as `!=`, `=~` and `!~` say */
} Label;

void blanks_skip(const char **at);

/* Reads any blanks and then `word`, if that is next. */
bool word_take(const char **at, const char *word);

/* Of the name that begins here, or 0. */
size_t name_length(const char *at);

/* Label: those in braces, or none if no brace is next. NULL if they are malformed. */
GArray *labels_take(const char **at);
