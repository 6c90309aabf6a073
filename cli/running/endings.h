/* A signal that comes just after a run must not cost its record and its verdict. */
#pragma once

#include <stdbool.h>

/* Call it before a run. A signal to end waits until the run takes it. After the run, the first of
 * each is passed over. */
void endings_defer(void);

/* Lets them end the process again. True if one was passed over. */
bool endings_restore(void);
