/* Gathers what a target listens on and depends on, in bounded memory. Only for the worker. */
#pragma once

#include "injector/calls/feed.h"
#include "injector/targets/selection.h"

typedef struct Canvass Canvass;

/* Borrows the feed, which is to be aimed next. Notes the sockets that are already open. */
Canvass *canvass_new(Feed *feed, const Selection *selection, GError **error);
void canvass_free(Canvass *canvass);

/* Takes in what the kernel has reported. */
void canvass_follow(Canvass *canvass, const Selection *selection);

/* The reply to `findings`. The canvass goes on. */
json_t *canvass_report(Canvass *canvass, const Target *target, const Selection *selection,
                       GError **error);
