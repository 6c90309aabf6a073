/* For a type whose field is a char *, and that only parses in its own way. */
#pragma once

#include "common/params.h"

char *param_text_format(const Param *param, const void *value);
void param_text_clear(const Param *param, void *value);
