/* A worksheet's rows in order of risk, each with its evidence. */
#pragma once

#include "controller/fmea/evidence.h"
#include "controller/fmea/worksheet.h"

#define SEVERITY_FLAGGED 9
#define RPN_MAX 1000

typedef struct {
    const FailureMode *mode;
    const Evidence *evidence; /* shared by the rows of one file */
    int rpn;
    bool flagged;
} Risk;

typedef struct {
    const Worksheet *worksheet;
    GArray *risks;                   /* Risk: by RPN, then by severity, then as written */
    GPtrArray *evidence;             /* Evidence: the owner of each */
    unsigned counts[EVIDENCE_COUNT]; /* of rows */
    unsigned flagged;
} Ranking;

/* Borrows the worksheet, and reads its experiments and the history. `sets` is an array of
 * "NAME=VALUE", or NULL; one that no experiment declares is ERROR_INVALID. `reach` is as for
 * evidence_gather. */
Ranking *ranking_new(const Worksheet *worksheet, const json_t *sets, const char *reach,
                     Duration stale_after, GError **error);
void ranking_free(Ranking *ranking);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ranking, ranking_free)

/* The Evidence of each file once, in the order to run them: those of flagged rows first. */
GPtrArray *ranking_run_order(const Ranking *ranking);

static inline bool risk_is_unproven_above(const Risk *risk, int64_t max_rpn)
{
    return risk->rpn > max_rpn && risk->evidence->state != EVIDENCE_HELD;
}

/* export.c */

/* Adds the members `title`, `worksheet`, `counts` and `rows` to the text of a JSON object that has
 * some already. */
void ranking_add_json(const Ranking *ranking, GString *json);

/* A worksheet with more columns. With `absolute`, its experiments are found from any folder. */
GString *ranking_to_csv(const Ranking *ranking, bool absolute);

/* page.c. `links` maps the id of a run to its URL. */
GString *ranking_to_html(const Ranking *ranking, GHashTable *links);

/* map.c: adds an SVG element, and a line on what it leaves out. */
void ranking_add_map(const Ranking *ranking, GString *page);
