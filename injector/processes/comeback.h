/* Whether a service is back after a kill. Every call may block. */
#pragma once

#include "injector/targets/selection.h"

typedef struct Comeback Comeback;

typedef enum {
    COMEBACK_SURVIVING, /* a victim has not ended */
    COMEBACK_AWAY,
    COMEBACK_DEAF, /* the victims are replaced, but nothing listens where they did */
    COMEBACK_BACK,
} ComebackState;

/* Notes how things stand before the signal. `victims` holds Process, by rising id. */
Comeback *comeback_new(const Selection *selection, GArray *victims);
void comeback_free(Comeback *comeback);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Comeback, comeback_free)

ComebackState comeback_check(const Comeback *comeback, const Selection *selection);
