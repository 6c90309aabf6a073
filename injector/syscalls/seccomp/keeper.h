/* The process that answers a command's trapped calls. A filter cannot be removed, and its calls
 * fail with ENOSYS once nobody listens, so the keeper stays until the last descendant has gone. */
#pragma once

/* Standard input is the socket on which the command sends its listener, and standard output is from
 * keeper_socket_listen(cgroup). It serves one fault: the agent sends the orders with the gauge, is
 * answered with a byte, and then sends a byte whenever the held calls must go on. */
int keeper_main(const char *cgroup);
