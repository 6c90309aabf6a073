#include "common/error.h"

#include "common/format.h"

G_DEFINE_QUARK(squall, error)

void error_set_errno(GError **error, int number, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "%s: %s", text, g_strerror(number));
}

ErrorCode error_code(const GError *error)
{
    return error->domain == SQUALL_ERROR ? (ErrorCode)error->code : ERROR_FAILED;
}
