#include "injector/intercept/call.h"

#include "common/http.h"

/* Going back only to the last star is enough, so the time is at most the product of the lengths. */
static bool pattern_matches(const char *pattern, Slice slice, bool any_case)
{
    const char *after_star = NULL;
    size_t at = 0, star_at = 0;
    while (at < slice.length) {
        char letter = slice.text[at];
        if (*pattern == '*') {
            after_star = ++pattern;
            star_at = at;
        } else if (*pattern && (any_case ? g_ascii_tolower(*pattern) == g_ascii_tolower(letter)
                                         : *pattern == letter)) {
            pattern++;
            at++;
        } else if (after_star) {
            pattern = after_star;
            at = ++star_at;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static Slice host_without_port(Slice host)
{
    size_t end = host.length;
    while (end > 0 && g_ascii_isdigit(host.text[end - 1]))
        end--;
    if (end > 0 && host.text[end - 1] == ':')
        host.length = end - 1;
    if (host.length > 0 && host.text[host.length - 1] == '.')
        host.length--;
    return host;
}

static Slice host_without_brackets(Slice host)
{
    bool bracketed = slice_starts(host, SLICE("[")) && host.text[host.length - 1] == ']';
    return bracketed ? (Slice){host.text + 1, host.length - 2} : host;
}

/* Clients leave out the scheme's usual port. */
static bool pattern_matches_with_port(const char *pattern, Slice host, unsigned port)
{
    if (!port || !strchr(pattern, ':') || host_without_port(host).length < host.length)
        return false;
    g_autofree char *whole = g_strdup_printf("%.*s:%u", (int)host.length, host.text, port);
    return pattern_matches(pattern, slice_of(whole), true);
}

bool filter_takes_host(const CallFilter *filter, Slice host, unsigned port)
{
    ARRAY_FOREACH (char *const, pattern, filter->hosts)
        if (pattern_matches(*pattern, host, true) ||
            pattern_matches(*pattern, host_without_port(host), true) ||
            pattern_matches(*pattern, host_without_brackets(host_without_port(host)), true) ||
            pattern_matches_with_port(*pattern, host, port))
            return true;
    return !filter->hosts;
}

static bool filter_takes_method(const CallFilter *filter, Slice method)
{
    ARRAY_FOREACH (char *const, name, filter->methods)
        if (slice_is(slice_of(*name), method))
            return true;
    return !filter->methods;
}

/* The query counts only for a pattern that has one. */
static bool filter_takes_path(const CallFilter *filter, Slice path)
{
    const char *query = filter->paths && path.length ? memchr(path.text, '?', path.length) : NULL;
    Slice bare = {path.text, query ? (size_t)(query - path.text) : path.length};
    ARRAY_FOREACH (char *const, pattern, filter->paths)
        if (pattern_matches(*pattern, strchr(*pattern, '?') ? path : bare, false))
            return true;
    return !filter->paths;
}

static bool call_has_header(const Call *call, const Header *header)
{
    Slice name = slice_of(header->name);
    if (slice_is(name, SLICE("host")))
        return pattern_matches(header->value, call->host, true);
    for (size_t index = 0; index < call->field_count; index++)
        if (slice_is(call->fields[index].name, name) &&
            pattern_matches(header->value, call->fields[index].value, false))
            return true;
    return false;
}

bool filter_takes_call(const CallFilter *filter, const Call *call)
{
    ARRAY_FOREACH (const Header, header, filter->headers)
        if (!call_has_header(call, header))
            return false;
    return filter_takes_method(filter, call->method) && filter_takes_path(filter, call->path) &&
           filter_takes_host(filter, call->host, call->port);
}
