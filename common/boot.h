/* This boot of the kernel. */
#pragma once

#include "common/clock.h"
#include "common/error.h"

/* A UUID that no other boot has. */
char *boot_id_read(GError **error);

/* How long ago it was, with time spent suspended. Setting the clock does not move it. */
Duration boot_age(void);
