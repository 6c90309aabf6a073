/* The text of a document, kept so that a message can quote it. Lines and columns count from 1, in
 * characters, and lines break where YAML says they do. */
#pragma once

#include <glib.h>

typedef struct Source {
    char *name; /* printable */
    char *text;
    size_t length;
} Source;

Source *source_new(const char *name, const char *text, size_t length);

/* Both accept NULL. */
Source *source_ref(Source *source);
void source_unref(Source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_unref)

/* The position of a byte. */
void source_locate(const Source *source, size_t offset, unsigned *line, unsigned *column);

/* One line without its break, as valid UTF-8. Empty past the end. */
char *source_line(const Source *source, unsigned line);

/* Two printable lines: the text around the position, and a caret under it. */
char *source_quote(const Source *source, unsigned line, unsigned column);
