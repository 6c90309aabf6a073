/* The keys of the `http` probe. */
#pragma once

#include "probes/http/message.h"

typedef struct {
    int low, high; /* inclusive */
} StatusRange;

typedef struct {
    MessageSettings message;
    GArray *expect_status; /* StatusRange */
    GRegex *expect_body;
    Node *expect_json;
    char *value;
} HttpSettings;

extern const Param http_params[];

bool http_settings_validate(void *settings, const Node *map, GError **error);

bool http_status_is_expected(const HttpSettings *settings, long status);
