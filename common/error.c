#include "common/error.h"

G_DEFINE_QUARK(squall, error)

void error_set_errno(GError **error, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "%s: %s", text, g_strerror(number));
}

ErrorCode error_code(const GError *error)
{
    return error->domain == SQUALL_ERROR ? (ErrorCode)error->code : ERROR_FAILED;
}
