/* Other people's text, as one line that stays text in a document. What cannot be shown is spelt
 * out, as `\x1b`. */
#pragma once

#include <glib.h>

/* For an element or a quoted attribute, of HTML or XML. */
void xml_add(GString *document, const char *text);

/* A page up to the end of its head. It may load nothing, and run no script but `script`. */
GString *html_begin(const char *title, const char *style, const char *script);

/* For a heading, a paragraph or a table's cell, but not for the start of a line. */
void markdown_add(GString *document, const char *text);
