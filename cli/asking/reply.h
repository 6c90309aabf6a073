/* What the commands about this host share: a request to the agent, and printing its reply. */
#pragma once

#include "cli/command.h"

typedef void ReplyDraw(const Invocation *invocation, const json_t *reply, Page *page);

/* Prints the reply, as JSON or through `draw`, and returns the exit status. If the reply lists
 * anything as `left`, so does the output, and the status is VERDICT_ERROR. */
int reply_print(const Invocation *invocation, json_t *reply, ReplyDraw *draw);

/* With a `failure`, the status is VERDICT_ERROR, and that is its reason. */
int reply_print_json(json_t *reply, const char *failure);

/* Sends the request that has the command's name, and prints the reply or the failure. */
int reply_request(const Invocation *invocation, const char *run, ReplyDraw *draw);

/* Whether nothing is `left`, so that success may be claimed. */
bool reply_is_clean(const json_t *reply);

/* The rollbacks under `owed`, if any, and how to clear them. */
void owed_draw(const json_t *reply, Page *page);

/* For commands that have no flags of their own. */
extern const Param reply_flags[];
