/* For a halt, which must reach what it can. */
#pragma once

#include "controller/fleet/hosts/roster.h"

/* The roster of the file. If that is faulty, sets `flaw`, and has only those hosts whose names and
 * ways are sound, perhaps none, with no labels. */
Roster *roster_salvage(const char *path, bool inventory, GError **flaw);
