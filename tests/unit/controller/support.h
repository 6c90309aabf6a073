/* What every test of the controller needs. */
#pragma once

#include "controller/model/model.h"
#include "tests/unit/checks.h"

/* The file is called test.yaml. */
Experiment *experiment_parse(const char *yaml, const LoadOptions *options, GError **error);

/* Fails the test if it is not valid. */
Experiment *experiment_require(const char *yaml, const LoadOptions *options);

#define assert_near(value, expected, tolerance)                                                    \
    check_near((double)(value), (double)(expected), (double)(tolerance), __FILE__, __LINE__)
void check_near(double value, double expected, double tolerance, const char *file, int line);

/* A setup and a teardown: `*state` is the path of an empty folder, which SQUALL_STATE_DIR names. */
int state_folder_make(void **state);
int state_folder_remove(void **state);
