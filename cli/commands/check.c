#include "cli/output.h"
#include "cli/running/perform.h"
#include "cli/terminal/writer.h"
#include "common/protocol.h"

typedef struct {
    const Options *options;
    Roster *roster; /* read when a file first needs it */
    GError *first;  /* failure */
} Checker;

/* Returns {file, valid, name, warnings}, or {file, valid, error}. */
static json_t *file_check(const char *path, Checker *checker)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment = experiment_read(path, checker->options, &error);
    if (experiment &&
        !experiment_check_hosts(experiment, checker->options, &checker->roster, &error))
        g_clear_pointer(&experiment, experiment_free);
    json_t *file = json_pack("{s:o, s:b}", "file", json_text(path), "valid", experiment != NULL);
    if (!experiment) {
        json_object_set_new(file, "error", json_text(error->message));
        if (!checker->first)
            checker->first = g_steal_pointer(&error);
        return file;
    }
    json_t *warnings = json_array();
    PTR_ARRAY_FOREACH (const char, warning, experiment_warnings(experiment))
        json_array_append_new(warnings, json_text(warning));
    json_object_set_new(file, "name", json_text(experiment_name(experiment)));
    json_object_set_new(file, "warnings", warnings);
    return file;
}

static int files_print_json(json_t *files, const GError *failure, int status)
{
    g_autoptr(Result) result = failure ? result_from_error(NULL, failure) : NULL;
    g_autoptr(json_t) object =
        result ? result_to_json(result) : json_pack("{s:i}", "version", RESULT_VERSION);
    json_object_set_new(object, "valid", json_boolean(!failure));
    json_object_set(object, "files", files);
    return output_json(object, status);
}

static int files_print(const json_t *files, int status)
{
    g_autoptr(Page) results = page_new(style_detect(STDOUT_FILENO));
    g_autoptr(Page) complaints = page_new(style_detect(STDERR_FILENO));
    size_t index = 0;
    const json_t *file = NULL;
    json_array_foreach (files, index, file) {
        if (json_object_get(file, "error")) {
            complaint_draw(message_text(file, "error"), complaints);
            continue;
        }
        const json_t *warnings = json_object_get(file, "warnings");
        for (size_t i = 0; i < json_array_size(warnings); i++) {
            page_add(complaints, TONE_WARN, "warning: ");
            page_lines(complaints, json_string_value(json_array_get(warnings, i)));
        }
        page_add(results, TONE_PLAIN, "%s: ", message_text(file, "file"));
        page_paragraph(results, TONE_GOOD, "ok");
    }
    /* These are what was asked for, so a slow reader is waited for. */
    write_fully(STDERR_FILENO, complaints->text->str);
    return output_text(results->text->str, status);
}

static int check_main(const Invocation *invocation)
{
    Checker checker = {.options = &invocation->options};
    g_autoptr(json_t) files = json_array();
    PTR_ARRAY_FOREACH (const char, path, invocation->operands)
        json_array_append_new(files, file_check(path, &checker));
    roster_free(checker.roster);
    g_autoptr(GError) failure = checker.first;
    int status = failure ? (int)verdict_of_error(failure) : VERDICT_PASSED;
    return invocation->options.json ? files_print_json(files, failure, status)
                                    : files_print(files, status);
}

const Command command_check = {
    .name = "check",
    .operands = "FILE...",
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .summary = "validate experiment files",
    .details = "Validates experiment files, and their `hosts` against an inventory or a fleet. It "
               "needs no root, contacts no host and changes nothing. To see what the "
               "targets match on this host, use `squall run --dry-run`.",
    .flags = (const Param[]){FLAG_SET, FLAG_INVENTORY, FLAG_FLEET, FLAG_JSON, {0}},
    .main = check_main,
};
