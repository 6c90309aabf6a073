/* An experiment, loaded and checked. docs/experiments.md describes the format. */
#pragma once

#include "controller/fleet/fleet.h"

typedef struct Experiment Experiment;

/* Each member may be NULL, and the lists end with NULL. */
typedef struct {
    const char *const *overrides; /* "NAME=VALUE", from `--set` */

    /* For `inject -- COMMAND`. The document has one step, a fault, which holds while the command
     * runs, and which may lack `target` and `for`. */
    const char *const *command;

    const char *path;    /* of the document, beside which `use` looks */
    const json_t *files; /* from experiment_files: read in place of the disk */
} LoadOptions;

/* Borrows its arguments, and `options` may be NULL. Needs no root and changes nothing. Fails with
 * ERROR_INVALID. */
Experiment *experiment_load(const Node *document, const LoadOptions *options, GError **error);

/* The same, of the file at `options->path`. */
Experiment *experiment_load_file(const LoadOptions *options, GError **error);
void experiment_free(Experiment *experiment);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Experiment, experiment_free)

const char *experiment_name(const Experiment *experiment);

/* Of its file, as given; or NULL. */
const char *experiment_path(const Experiment *experiment);

/* An object that maps the path of its file, and of each that it uses, to the text. One that has no
 * file is under "". Borrowed. */
json_t *experiment_files(const Experiment *experiment);

/* What is valid but probably not meant: char *, each led by `file:line:column: ` if it has one. */
const GPtrArray *experiment_warnings(const Experiment *experiment);

/* Whether a step or a probe has `hosts`. */
bool experiment_has_hosts(const Experiment *experiment);

/* Both fail with ERROR_INVALID: if it has no `hosts` for an inventory that was asked for; and if a
 * selector would fail even with every host fit. */
bool experiment_fits_reach(const Experiment *experiment, const Reach *reach, GError **error);
bool experiment_vet_hosts(const Experiment *experiment, const Roster *roster, GError **error);

/* The top-level keys, and the keys that every step has, for help. */
extern const Param experiment_params[];
extern const Param step_params[];
