/* Other people's text, made fit to show. */
#pragma once

#include <glib.h>

/* A copy that is one line of valid UTF-8 and cannot steer a terminal: control characters, marks
 * that reverse the direction of text, and stray bytes are spelt out, as `\x1b`. Tabs stay.
 * `length` is -1 if the text ends with NUL. */
char *text_printable(const char *text, gssize length);

/* The same, with the middle left out if there are more than `limit` characters. */
char *text_abridge(const char *text, glong limit);

/* Adds `item` to a list that is being written, after `separator` unless it is the first. */
void text_join(GString *list, const char *separator, const char *item);

/* Past the byte order mark with which some editors begin UTF-8, if there is one. */
static inline const char *text_skip_mark(const char *text)
{
    return g_str_has_prefix(text, "\xef\xbb\xbf") ? text + 3 : text;
}
