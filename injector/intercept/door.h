/* The interceptor's listeners. Each is on loopback, and closes whatever BPF has not steered to it.
 */
#pragma once

#include "injector/intercept/origin.h"

/* Faults share the doors that they have in common. `orders` may be NULL. */
bool doors_place(Interceptor *interceptor, Tamper *tamper, const GArray *orders, GError **error);

/* Accepts every connection that waits. */
void doors_admit(Interceptor *interceptor);

/* Loopback's address of that family, which with no port names the door for outbound calls. */
struct end door_outbound(int family);
