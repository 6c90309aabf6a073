/* What a standing controller tells Prometheus. docs/notifications.md lists the metrics. */
#pragma once

#include "common/cleanup.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* A pure function of history_trends (unfiltered), of what `squall status --json` prints, and of
 * scheduler_describe. Each is NULL if it could not be had, and its metrics are then left out. */
GString *metrics_render(const json_t *trends, const json_t *status, const json_t *schedules);
