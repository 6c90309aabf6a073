/* Reading and writing the members of JSON objects, beyond what protocol.h has for messages. */
#pragma once

#include <jansson.h>

/* NAN if it is absent or of another type. */
double member_number(const json_t *object, const char *key);

/* The object under `key`, borrowed. An empty one first takes the place of anything else. */
json_t *member_ensure_object(json_t *parent, const char *key);

/* As json_text, and JSON null for NULL. */
json_t *json_text_or_null(const char *text);

/* An array of each as json_text. `texts` ends with NULL, or is NULL. */
json_t *json_texts(const char *const *texts);
