#include "tests/unit/controller/support.h"

#include <math.h>

#include "common/document.h"

Experiment *experiment_parse(const char *yaml, const LoadOptions *options, GError **error)
{
    g_autoptr(Node) document = document_parse("test.yaml", yaml, strlen(yaml), error);
    return document ? experiment_load(document, options, error) : NULL;
}

Experiment *experiment_require(const char *yaml, const LoadOptions *options)
{
    g_autoptr(GError) error = NULL;
    Experiment *experiment = experiment_parse(yaml, options, &error);
    if (!experiment)
        g_error("%s", error->message);
    return experiment;
}

void check_near(double value, double expected, double tolerance, const char *file, int line)
{
    if (fabs(value - expected) <= tolerance)
        return;
    print_error("%g is not within %g of %g\n", value, tolerance, expected);
    _fail(file, line);
}

int state_folder_make(void **state)
{
    *state = g_dir_make_tmp("squall-state-XXXXXX", NULL);
    return !*state || !g_setenv("SQUALL_STATE_DIR", *state, TRUE);
}

int state_folder_remove(void **state)
{
    g_autofree char *folder = *state;
    char *argv[] = {"rm", "-r", folder, NULL};
    return !g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, NULL, NULL);
}
