/* libcurl's transfers, driven by an event loop. */
#pragma once

#include <curl/curl.h>

#include "common/error.h"
#include "common/loop.h"

typedef struct Multi Multi;

/* Called from the loop, with the handle's CURLOPT_PRIVATE. It should remove the handle. */
typedef void MultiDone(void *transfer, CURLcode code);

/* Initialises libcurl, until multi_free. */
Multi *multi_new(Loop *loop, MultiDone *on_done, GError **error);

/* The transfer starts on the next turn of the loop. */
bool multi_add(Multi *multi, CURL *handle);
void multi_remove(Multi *multi, CURL *handle);

/* Every handle must have been removed. */
void multi_free(Multi *multi);
