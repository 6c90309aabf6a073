#include "common/grpc.h"

const char *const grpc_code_names[] = {"OK",
                                       "CANCELLED",
                                       "UNKNOWN",
                                       "INVALID_ARGUMENT",
                                       "DEADLINE_EXCEEDED",
                                       "NOT_FOUND",
                                       "ALREADY_EXISTS",
                                       "PERMISSION_DENIED",
                                       "RESOURCE_EXHAUSTED",
                                       "FAILED_PRECONDITION",
                                       "ABORTED",
                                       "OUT_OF_RANGE",
                                       "UNIMPLEMENTED",
                                       "INTERNAL",
                                       "UNAVAILABLE",
                                       "DATA_LOSS",
                                       "UNAUTHENTICATED",
                                       NULL};

static bool code_parse(const Param *param, const Node *node, void *value, GError **error)
{
    guint64 first = (guint64)(param->choices - grpc_code_names);
    guint64 number = 0;
    if (node->kind != NODE_SCALAR ||
        !g_ascii_string_to_unsigned(node->text, 10, first, GRPC_CODE_COUNT - 1, &number, NULL))
        return param_choice.parse(param, node, value, error);
    *(int *)value = (int)(number - first);
    return true;
}

static char *code_format(const Param *param, const void *value)
{
    return param_choice.format(param, value);
}

const ParamType param_grpc_code = {"CODE", sizeof(int), code_parse, code_format, NULL};
