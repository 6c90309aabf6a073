/* The TAP line: a device that takes packets out of the kernel, and a thread that puts each back
 * when its ticket says. The device goes with its descriptor, so it needs no journal. */
#pragma once

#include "injector/net/network.h"
#include "injector/netlink.h"

#define TAP_CONTROL "/dev/net/tun"

typedef struct Tap Tap;

/* Borrows the namespace's socket. */
Tap *tap_new(Network *network, const Netns *netns, Netlink *netlink, GError **error);

int tap_ifindex(const Tap *tap);

/* Any thread. Takes the delay of a rule that has stopped striking off the packets that it holds,
 * and returns once those that are then due have left. */
void tap_release(Tap *tap, unsigned slot);

/* Any thread, after the rule's last release on every line. Stops the rule from carrying its flows,
 * at a moment when none of their packets is on this line to be overtaken. */
void tap_dismiss(Tap *tap, unsigned slot);

/* Puts back whatever it still holds, in order. */
void tap_free(Tap *tap);
