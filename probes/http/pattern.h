/* Users' regular expressions, made fit to run on the loop: their backtracking is bounded. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A bounded copy, or NULL for NULL. */
GRegex *pattern_bound(const GRegex *pattern);

/* `text` is valid UTF-8. Sets `unjudged`, and never clears it, if the bound was reached. */
bool pattern_matches(const GRegex *pattern, const char *text, bool *unjudged);
