#include "probes/output.h"

#include <math.h>
#include <stdbool.h>

static bool stands_apart(const char *text, const char *start)
{
    if (start == text || g_ascii_isspace(start[-1]) || start[-1] == '=')
        return true;
    return start[-1] == ':' && (start - 1 == text || !g_ascii_isdigit(start[-2]));
}

double output_last_number(const GString *output)
{
    const char *end = output->str + output->len;
    while (end > output->str && g_ascii_isspace(end[-1]))
        end--;
    const char *start = end;
    while (start > output->str && start[-1] && strchr("0123456789+-.eE", start[-1]))
        start--;
    char *parsed = NULL;
    double number = g_ascii_strtod(start, &parsed);
    bool whole = start < end && parsed == end && stands_apart(output->str, start);
    return whole && isfinite(number) ? number : NAN;
}
