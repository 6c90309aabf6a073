/* gRPC's status codes. */
#pragma once

#include "common/params.h"

#define GRPC_CODE_COUNT 17

/* By number, and then NULL. */
extern const char *const grpc_code_names[GRPC_CODE_COUNT + 1];

/* A code's name or number. The row's `choices` is grpc_code_names or a tail of it, and the field
 * is an int: the index there. */
extern const ParamType param_grpc_code;
