/* A run, written up. Each is a pure function of its dossier, and of that of the previous run of the
 * same name, which may be NULL or JSON null. */
#pragma once

#include "common/cleanup.h"

GString *report_html(const json_t *dossier, const json_t *previous);
GString *report_markdown(const json_t *dossier, const json_t *previous);
GString *report_junit(const json_t *dossier);
