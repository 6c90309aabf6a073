/* What a run's policies say about this host and this moment: blackout, require_abort, max_runs and
 * cooldown. */
#pragma once

#include "agent/run.h"

/* Before a run plans a fault or starts a program here. It is judged once, whatever its `open` said,
 * and from then on it `strikes`, unless it is a dry run. A refusal is ERROR_REFUSED. */
bool agent_run_admit(AgentRun *run, GError **error);
