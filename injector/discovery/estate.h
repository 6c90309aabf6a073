/* The sockets that a target has open at one moment, idle ones too. */
#pragma once

#include "injector/targets/selection.h"
#include "kernel/survey.h"

typedef struct {
    GHashTable *connections; /* a count, by the GBytes of a struct contact */
    GArray *listeners;       /* struct contact, with its address; UDP clients may be among them */
    GPtrArray *paths;        /* of its Unix listeners, fit to show */
    unsigned unix_connections;
    unsigned first_ephemeral; /* the lowest port that its kernel picks by itself */
    bool crowded;             /* there was more than MAX_CONTACTS of something */
    bool abroad;              /* some of it is outside the agent's network namespace */
} Estate;

Estate *estate_take(const Selection *selection, GError **error);
void estate_free(Estate *estate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Estate, estate_free)

unsigned estate_count(const Estate *estate, const struct contact *contact);
