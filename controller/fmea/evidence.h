/* What the history shows of one experiment file. docs/fmea.md gives the rules. */
#pragma once

#include "controller/experiment.h"
#include "controller/fmea/proposal.h"
#include "controller/history/sources.h"

/* From the best to the worst. */
typedef enum {
    EVIDENCE_HELD,
    EVIDENCE_STALE,
    EVIDENCE_UNTESTED,
    EVIDENCE_MISSING, /* there is no such file */
    EVIDENCE_INVALID, /* it does not load */
    EVIDENCE_BROKE,
    EVIDENCE_COUNT,
} EvidenceState;

/* "never tested"; and as one word, "untested". */
const char *evidence_label(EvidenceState state);
const char *evidence_name(EvidenceState state);

typedef struct {
    char *path;      /* from the working directory; NULL for the rows that name no file */
    char *real_path; /* NULL if it is missing */
    json_t *sets;    /* the "NAME=VALUE" that the file declares */

    /* All that is kept of the experiment, as there may be thousands. Zeroed if it does not load. */
    json_t *files;    /* from experiment_files */
    char *digest;     /* of those */
    GPtrArray *peers; /* char *: those of its faults */
    bool has_hosts;

    EvidenceState state;
    char *note;     /* why, in one line; or NULL */
    char *problem;  /* the whole message of a file that is missing or invalid */
    char *run;      /* the id of the run that shows it, or NULL */
    double started; /* that run, in seconds since 1970 */
    Proposal proposal;
} Evidence;

/* Loads the file, which may be NULL, with those of `sets` that it declares. That is an array of
 * "NAME=VALUE". It is untested until evidence_gather. */
Evidence *evidence_new(const char *path, const json_t *sets);
void evidence_free(Evidence *evidence);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Evidence, evidence_free)

/* The experiment as it was then, whatever its files now hold. Only if it has `files`. */
Experiment *evidence_experiment(const Evidence *evidence, GError **error);

/* Call it once. `reach` is from reach_identify, and matters only to an experiment with `hosts`. */
void evidence_gather(Evidence *evidence, SourceReader *reader, const char *reach,
                     Duration stale_after);

/* Of a run's `verdict` and `result`: held, broke, or untested if it shows neither. */
EvidenceState evidence_of_run(const json_t *run);

/* The day of its run, in UTC; or NULL. */
char *evidence_date(const Evidence *evidence);
