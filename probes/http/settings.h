/* The keys of the `http` probe. */
#pragma once

#include "common/http.h"

typedef struct {
    int low, high; /* inclusive */
} StatusRange;

typedef struct {
    char *url;
    char *method;    /* in capitals; never NULL once validated */
    GArray *headers; /* Header */
    char *body;
    GArray *expect_status; /* StatusRange */
    GRegex *expect_body;
    bool keep_alive;
} HttpSettings;

extern const Param http_params[];

bool http_settings_validate(void *settings, const Node *map, GError **error);

/* The method and the URL, less its user, password and query. */

bool http_status_is_expected(const HttpSettings *settings, long status);
