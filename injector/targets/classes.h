/* The cgroup v1 controllers net_cls and net_prio, by which tc and firewalls tell sockets apart. The
 * kernel gives a socket the classes of whichever thread last received a descriptor of it. */
#pragma once

#include "injector/targets/netns.h"
#include "injector/targets/process.h"

/* Runs `work` in the classes of the process, so that it can borrow the process's sockets and leave
 * them as they were. That may be on another thread, with a copy of the descriptors that lacks every
 * socket. ERROR_REFUSED if the classes are out of reach. */
bool classes_enter(const Process *process, NetnsWork work, void *context, GError **error);
