/* Lists for people, cut short where a fleet would make them endless. Each takes a JSON array, which
 * may be NULL, and draws nothing if it is empty. */
#pragma once

#include <stdint.h>

#include "cli/terminal/page.h"
#include "common/cleanup.h"

#define NAMES_MAX 12

/* "a, b and 7 more": the first `most` strings, of `total` if that is more than the array has. */
char *names_join(const json_t *names, size_t most, size_t total);

/* "label: text", unless the text is empty. */
void labelled_draw(Page *page, int column, const char *label, const char *text);

/* The same of the first NAMES_MAX names. */
void names_draw(Page *page, int column, const char *label, const json_t *names);

/* One indented line for each string, or for each of the first `most`. */
void sentences_draw(const json_t *sentences, int column, Tone tone, Page *page);
void sentences_draw_some(const json_t *sentences, size_t most, int column, Tone tone, Page *page);

/* Says how many of `count` lines were left out, if more than `most` were due. */
void rest_draw(Page *page, int column, size_t count, size_t most);
