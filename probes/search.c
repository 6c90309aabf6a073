/* PCRE's own limit, which is all that GLib can set, starts afresh at each place in the text. So
 * `a.*b` could take seconds on one long line. Here a callout counts the work of the whole search.
 */
#include "probes/search.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Tens of milliseconds. A step is one item of the pattern tried, or so many bytes passed over. */
#define MAX_STEPS 1000000
#define BYTES_PER_STEP 16

struct Search {
    pcre2_code *code; /* NULL if the callouts make it too large */
};

typedef struct {
    size_t steps, position;
} Effort;

Search *search_new(const GRegex *regex)
{
    if (!regex)
        return NULL;
    /* The line breaks and the Unicode classes are GLib's defaults. */
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    pcre2_set_newline(context, PCRE2_NEWLINE_ANY);
    Search *search = g_new(Search, 1);
    search->code = pcre2_compile((PCRE2_SPTR)g_regex_get_pattern(regex), PCRE2_ZERO_TERMINATED,
                                 PCRE2_UTF | PCRE2_UCP | PCRE2_AUTO_CALLOUT, &(int){0},
                                 &(PCRE2_SIZE){0}, context);
    pcre2_compile_context_free(context);
    return search;
}

void search_free(void *search)
{
    if (search)
        pcre2_code_free(((Search *)search)->code);
    g_free(search);
}

static int effort_on_step(pcre2_callout_block *step, void *data)
{
    Effort *effort = data;
    size_t passed = MAX(step->current_position, effort->position) - effort->position;
    effort->steps += 1 + passed / BYTES_PER_STEP;
    effort->position = step->current_position;
    return effort->steps > MAX_STEPS ? PCRE2_ERROR_CALLOUT : 0;
}

bool search_matches(const Search *search, const char *text, bool *unjudged)
{
    Effort effort = {0};
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *found = pcre2_match_data_create(1, NULL);
    pcre2_set_callout(context, effort_on_step, &effort);
    int result =
        pcre2_match(search->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, found, context);
    pcre2_match_data_free(found);
    pcre2_match_context_free(context);
    *unjudged = *unjudged || (result < 0 && result != PCRE2_ERROR_NOMATCH);
    return result >= 0;
}
