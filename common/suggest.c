#include "common/suggest.h"

#include <glib.h>

#define LONGEST_NAME 48
#define FEW_NAMES 16
#define UNLIKE G_MAXUINT

/* Insertions, deletions, changes and swaps of neighbours, whatever the case. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            unsigned change = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            unsigned gap = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = MIN(gap, cost[i - 1][j - 1] + change);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[a_length][b_length];
}

bool suggest_is_typo(const char *given, const char *name)
{
    size_t given_length = strlen(given), name_length = strlen(name);
    return MAX(given_length, name_length) <= LONGEST_NAME &&
           edit_distance(given, given_length, name, name_length) <= 2;
}

static unsigned name_distance(const char *given, const char *name)
{
    size_t given_length = strnlen(given, LONGEST_NAME + 1);
    size_t name_length = strnlen(name, LONGEST_NAME + 1);
    if (given_length == 0 || given_length > LONGEST_NAME || name_length > LONGEST_NAME)
        return UNLIKE;
    unsigned distance = edit_distance(given, given_length, name, name_length);
    if (distance <= MAX(given_length / 3, 1))
        return distance;
    /* `delay` for `net.delay` */
    return given_length >= 3 && strstr(name, given) ? distance : UNLIKE;
}

char *suggest_name(const char *given, const char *const *names)
{
    const char *nearest = NULL;
    unsigned least = UNLIKE;
    size_t count = 0;
    for (; names[count]; count++) {
        unsigned distance = name_distance(given, names[count]);
        if (distance < least) {
            least = distance;
            nearest = names[count];
        }
    }
    if (nearest)
        return g_strdup_printf("; did you mean '%s'?", nearest);
    if (count == 0 || count > FEW_NAMES)
        return g_strdup("");
    g_autofree char *known = g_strjoinv(", ", (char **)names);
    return g_strdup_printf("; expected %s%s", count > 1 ? "one of " : "", known);
}
