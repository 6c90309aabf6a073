/* A listener passes its label only to the connections that are made after it has one. */
#pragma once

#include "injector/net/rule.h"

/* If this socket of the process is a listener, adds those that wait in its queue to the rule. */
bool backlog_enrol(Rule *rule, const Process *process, int socket, GError **error);
