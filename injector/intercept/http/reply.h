/* What the interceptor itself says in HTTP/1. */
#pragma once

#include "injector/intercept/kind.h"
#include "injector/intercept/leg.h"

/* Empty for a status that can have none. */
Slice reply_body(const HttpReply *reply);

void reply_write(Leg *leg, const HttpReply *reply, bool head_only, bool closes);

/* Writes a response's head, changed to say that the connection then closes. */
void head_write_closing(Leg *leg, Slice head);
