/* What the hosts of a roster said when they were asked for their status. */
#pragma once

#include "controller/fleet/hosts/roster.h"

typedef struct {
    const Roster *roster;
    json_t **statuses; /* by index: the reply to `status`, or NULL */
    char **absences;   /* by index: why there is no reply, or NULL */
    unsigned span;     /* of both */
} Census;

Census *census_new(const Roster *roster);
void census_free(Census *census);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Census, census_free)

/* In place of what it had of that host. Exactly one of the two is given, and borrowed. */
void census_note(Census *census, const Host *host, const json_t *status, const char *absence);

/* Why no fault should be sent there, to follow its name: "is halted". NULL if it is fit. */
char *census_objection(const Census *census, const Host *host);

/* Whether it gave no answer, or still has something of a fault. One that is halted is not down. */
bool census_finds_down(const Census *census, const Host *host);
