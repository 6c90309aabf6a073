/* A yes or a no, typed at the terminal. */
#pragma once

#include <stdbool.h>

#include "common/loop.h"

typedef struct Prompt Prompt;

Prompt *prompt_new(Loop *loop, void (*on_answer)(void *context, bool yes), void *context);
void prompt_free(Prompt *prompt);

/* What was typed before a call is no answer. False unless it listens, which needs stdin to be a
 * terminal with this job in the foreground. */
bool prompt_listen(Prompt *prompt, bool listening);
