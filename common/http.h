/* HTTP's words, as users write them in a file. */
#pragma once

#include "common/params.h"

typedef struct {
    char *name, *value;
} Header;

/* The field is a GArray * of Header, read from a map, or from one or more `Name: value`. Only the
 * names are ever shown, since a value may be a credential. */
extern const ParamType param_headers;

/* An empty GArray of Header, which frees the text of each. */
GArray *headers_new(void);

/* char *, possibly empty, and never shown. */
extern const ParamType param_body;

/* What RFC 9110 allows in a method, and in the name of a header. */
bool http_is_token(const char *text);

/* Whether it may stand as a header's value. */
bool http_is_one_line(const char *text);
