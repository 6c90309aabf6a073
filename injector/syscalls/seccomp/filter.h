/* The filter that sends a command's chosen calls to its keeper. kinds.h declares the rest. */
#pragma once

#include <stdbool.h>

/* Whether this kernel can load one. */
bool filter_is_supported(void);
