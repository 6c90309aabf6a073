/* A controller's settings: what is not about one experiment, and is no limit. */
#pragma once

#include "common/params.h"

typedef struct {
    Duration keep_for; /* of history; 0 for ever */
    int64_t keep_runs; /* the same, as a number */
    GArray *webhooks;  /* Webhook, or NULL */
    char *url;         /* of the dashboard, for links; or NULL */
} Settings;

extern const Param settings_params[];

/* Reads SQUALL_SETTINGS, else /etc/squall/settings.yaml if it exists, and fills in the defaults. */
Settings *settings_load(GError **error);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)
