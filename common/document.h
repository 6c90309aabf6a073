/* Reads YAML, and so JSON, into nodes. */
#pragma once

#include "common/node.h"

#define DOCUMENT_MAX_BYTES (1024 * 1024)
#define DOCUMENT_MAX_DEPTH 64

/* What aliases, and again variables, may add to a document. */
#define DOCUMENT_MAX_ADDED_NODES 200000
#define DOCUMENT_MAX_ADDED_BYTES (4 * 1024 * 1024)

/* Aliases and merge keys are expanded. Repeated keys, a second document and input past the limits
 * are ERROR_INVALID, as is a file that cannot be read. A file with no content is an empty scalar.
 * Scalars have no types: `null` and `007` stay as they were written. */
Node *document_load(const char *path, GError **error);
Node *document_parse(const char *name, const char *text, size_t length, GError **error);

/* For a list of hosts: the limits on size, and on what aliases add, are this many times higher. */
#define DOCUMENT_LARGE_SCALE 8
Node *document_load_large(const char *path, GError **error);
Node *document_parse_large(const char *name, const char *text, size_t length, GError **error);

/* The first two stages, for text that may not be YAML, of at most `scale` times the usual size.
 * The bytes read end with no NUL, and stop one past the limit, for document_decode to refuse.
 * That takes UTF-8, or UTF-16 with a byte order mark, and gives valid UTF-8 with no mark. */
char *document_read(const char *path, size_t scale, size_t *length, GError **error);
Source *document_decode(const char *name, const char *text, size_t length, size_t scale,
                        GError **error);

/* Replaces `${name}` in each scalar value under `node` by that scalar of the map `vars`, which may
 * be NULL. What is put in is not expanded again. `$${` stands for `${`. If `vars` is itself
 * under `node`, it is left alone. */
bool document_expand(Node *node, const Node *vars, GError **error);

/* Changes text so that it expands to what it was. */
static inline void variables_escape(GString *text)
{
    g_string_replace(text, "${", "$${", 0);
}

/* Objects, arrays and strings as YAML, which document_parse reads back the same. */
char *document_format(json_t *value);
