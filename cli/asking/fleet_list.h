/* `squall fleet list` */
#pragma once

#include "cli/command.h"

/* Asks the hosts of `--inventory` or of the fleet, prints them, and returns the exit status. */
int fleet_list_main(const Invocation *invocation);
