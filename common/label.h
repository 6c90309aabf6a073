/* The labels of hosts. Editors spell an accented letter in two ways, so keys and values are kept
 * and compared in one of them. */
#pragma once

#include "common/params.h"

/* A copy in valid UTF-8, with its accents composed. */
char *label_compose(const char *text);

extern const ParamType param_label; /* char *: a label's key, composed */
