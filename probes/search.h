/* Users' regular expressions, made fit to run on the loop: the work of each search is bounded. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct Search Search;

/* Matches what `regex` does, which was compiled with no flags. NULL for NULL. */
Search *search_new(const GRegex *regex);

/* A GDestroyNotify, which takes NULL. */
void search_free(void *search);

/* `text` is valid UTF-8. Sets `unjudged`, and never clears it, if the bound was reached. */
bool search_matches(const Search *search, const char *text, bool *unjudged);
