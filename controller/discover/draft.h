/* One experiment, drafted from findings. docs/discover.md gives the rules. */
#pragma once

#include "controller/discover/dependency.h"
#include "controller/discover/vantage.h"

/* The file's text. The mishap must have means for the dependency. */
char *draft_experiment(const Vantage *vantage, const Dependency *dependency, const Mishap *mishap);
