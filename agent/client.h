/* One connection to the agent: checks its messages, and hands each to what serves it. */
#pragma once

#include "agent/run.h"

typedef struct Client Client;

/* Shared by all clients. */
typedef struct {
    Site *site;
    GPtrArray *members; /* Client, until it has gone and its `open`, if any, is answered */
    bool recovering;    /* while set, only `hello` is served */
    bool visited;       /* the command that started the agent has said `hello` */
} Clients;

/* Takes ownership of `fd`, and closes it unless the peer is root or the agent's own user. */
void clients_admit(Clients *clients, int fd);

/* Serves what was put off while `recovering` was set. */
void clients_resume(Clients *clients);

/* Only when the workers are idle. */
void clients_dismiss(Clients *clients);
