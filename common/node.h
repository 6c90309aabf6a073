/* A parsed document: a tree of text that remembers where each value came from. Files, flags and
 * protocol messages all become nodes, so one loader checks them all. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"
#include "common/source.h"

/* The end of a message about a value that YAML took for something else. */
#define NODE_QUOTE_HINT "YAML needs quotes around a value that holds ${ or starts with [, : or *"

typedef enum { NODE_SCALAR, NODE_LIST, NODE_MAP } NodeKind;

typedef struct Node Node;

struct Node {
    NodeKind kind;
    char *text;          /* of a scalar; empty where YAML has no value */
    GPtrArray *children; /* of a list or map: Node, in the order written */
    Node *key;           /* of a map's child: a scalar */
    Source *source;      /* NULL if not from a file */
    unsigned line, column;
};

Node *node_new_scalar(const char *text);
Node *node_new_list(void);
Node *node_new_map(void);
Node *node_copy(const Node *node);
void node_free(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_free)

/* Both take ownership of `child`. node_set replaces an entry of the same key. */
void node_append(Node *list, Node *child);
void node_set(Node *map, const char *key, Node *child);

/* Takes ownership of both, and searches nothing: the key must be new to the map. */
void node_add(Node *map, Node *key, Node *child);

/* True for NULL, and for a key that was given no value. */
bool node_is_empty(const Node *node);

/* The text of a scalar. For a list or a map: NULL, and an error as from node_fail. */
const char *node_scalar(const Node *node, GError **error);

/* NULL if there is no such key, or `map` is NULL or not a map. */
Node *node_get(const Node *map, const char *key);

/* Scalars become strings, and strings, numbers and booleans become scalars. */
json_t *node_to_json(const Node *node);
Node *node_from_json(const json_t *json);

/* Sets ERROR_INVALID and is false. For a node from a file the message is
 * `file:line:column: text`, then the line, then a caret. For another it is `key: text`. */
#define node_fail(error, node, ...)                                                                \
    ({                                                                                             \
        node_set_error(error, node, __VA_ARGS__);                                                  \
        false;                                                                                     \
    })
void node_set_error(GError **error, const Node *node, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Gives an error that is already set the position of `node`, as node_fail does, and is false. */
#define node_locate(error, node)                                                                   \
    ({                                                                                             \
        node_locate_error(error, node);                                                            \
        false;                                                                                     \
    })
void node_locate_error(GError **error, const Node *node);

/* `file:line:column`, for warnings. NULL for a node that is not from a file. */
char *node_position(const Node *node);
