/* What `squall discover` found, for people. */
#pragma once

#include "cli/terminal/page.h"
#include "common/cleanup.h"

void discovered_draw(const json_t *findings, Page *page);
