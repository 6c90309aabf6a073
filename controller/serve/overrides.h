/* The variables of an experiment that is started from afar. Its file was put there by root, and a
 * token must not be a way to make it do something else as root. */
#pragma once

#include "controller/experiment.h"

/* Its `vars`, as an object of texts. */
json_t *overrides_describe(const Experiment *experiment);

/* ERROR_INVALID if it would not load with `sets`, each "NAME=VALUE". Unless `unlimited`, it is
 * ERROR_REFUSED if they change more than its steps' amounts, conditions and wording. */
bool overrides_check(const Experiment *experiment, const char *const *sets, bool unlimited,
                     GError **error);
