/* A page of metrics, in Prometheus's text format or OpenMetrics. */
#pragma once

#include "probes/metrics/query.h"

/* The series that the query selects: from a text that stands for its labels, to a finite double.
 * Fails unless the page is whole and they are as many as the query can use. `needs_end` is for
 * OpenMetrics, whose last line must be `# EOF`. */
GHashTable *page_select(const GString *page, bool needs_end, const Query *query, GError **error);
