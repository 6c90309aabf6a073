/* A lasting fault kind that only writes in the state folder. The linker puts it in the agent's way,
 * by wrapping a few of the injector's functions.
 *
 * A spec with a `mock` key is of this kind, and lasts for its `lasts`. It appends each call, and
 * `warm` and `rest`, to the file `calls`. From `prepare` to `revert` it keeps a journalled file,
 * named by `mock`. While a file `fail-CALL` exists that call fails, and while `hold-CALL` does it
 * waits.
 */
#pragma once

#include "common/cleanup.h"
#include "common/clock.h"

json_t *mock_spec(const char *marker, const char *lasts);
