#include "probes/http/pattern.h"

GRegex *pattern_bound(const GRegex *pattern)
{
    if (!pattern)
        return NULL;
    g_autofree char *text =
        g_strconcat("(*LIMIT_MATCH=250000)", g_regex_get_pattern(pattern), NULL);
    GRegexCompileFlags flags = g_regex_get_compile_flags(pattern) & ~G_REGEX_OPTIMIZE;
    GRegex *bounded = g_regex_new(text, flags, 0, NULL);
    g_assert(bounded);
    return bounded;
}

bool pattern_matches(const GRegex *pattern, const char *text, bool *unjudged)
{
    g_autoptr(GError) error = NULL;
    bool matches = g_regex_match_full(pattern, text, -1, 0, 0, NULL, &error);
    *unjudged = *unjudged || error;
    return matches && !error;
}
