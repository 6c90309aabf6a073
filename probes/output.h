/* What a program's output says. */
#pragma once

#include <glib.h>

/* The number that `output` is or ends with, or NAN. It must stand apart, after white space, `=` or
 * a colon that follows no digit: so `1,5`, `v2`, `12:30` and `10.0.0.1` are none. */
double output_last_number(const GString *output);
