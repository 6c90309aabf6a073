/* The shipped classifier, loaded as the agent loads it but attached to nothing, and run on built
 * frames. It needs no test library, so that a benchmark can use it. Any failure is fatal. */
#pragma once

#include "frame.h"
#include "injector/net/rule.h"

typedef enum { OUTBOUND, INBOUND } Way;

/* The slots of the rig's devices: eth0, eth1 and lo. Only eth0 has a line, the TAP. */
enum { RIG_ETHERNET = 1, RIG_SECOND_ETHERNET, RIG_LOOPBACK, RIG_SLOTS };

typedef struct {
    Injector *injector;
    Network *network;
    int stubs[RIG_SLOTS][2]; /* by Way */
    unsigned device;         /* the slot of the one that frames cross */
    GPtrArray *rules;        /* Rule */
} Rig;

/* Moves the process into a new network namespace. NULL without the right to. */
Rig *rig_new(void);
void rig_free(Rig *rig);

/* Removes every rule, and goes back to eth0. */
void rig_reset(Rig *rig);

/* A partition of everything that is in force for an hour, narrowed by keys as an experiment has
 * them: "peer: 10.0.0.0/8, protocol: udp". The rig owns it. */
Rule *rig_add_rule(Rig *rig, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The stub's verdict, such as TC_ACT_UNSPEC. The frame becomes what the classifier left of it. */
int rig_run(const Rig *rig, Way way, Frame *frame);

/* The mean time of that many runs on one frame, as the kernel measured it. */
Duration rig_time(const Rig *rig, Way way, const Frame *frame, int runs);
