/* The first byte chooses the file's name, and so whether the rest is CSV, YAML or either. */
#include "controller/fmea/worksheet.h"
#include "tests/fuzz/fuzz.h"

static void check_csv_reads_back(const Worksheet *worksheet)
{
    g_autoptr(GString) csv = worksheet_to_csv(worksheet);
    g_autoptr(GError) error = NULL;
    g_autoptr(Worksheet) again = worksheet_parse("again.csv", csv->str, csv->len, &error);
    g_assert_no_error(error);
    g_assert_cmpuint(again->modes->len, ==, worksheet->modes->len);
    for (unsigned i = 0; i < again->modes->len; i++) {
        const FailureMode *before = &g_array_index(worksheet->modes, FailureMode, i);
        const FailureMode *after = &g_array_index(again->modes, FailureMode, i);
        g_assert_cmpint(failure_mode_rpn(after), ==, failure_mode_rpn(before));
        /* Only YAML can hold a carriage return, which CSV reads as a line break. */
        if (!strchr(before->failure_mode, '\r'))
            g_assert_cmpstr(after->failure_mode, ==, before->failure_mode);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"sheet.csv", "sheet.yaml", "pipe"};
    Input input = {(const char *)data, size};
    const char *name = names[input_take_byte(&input) % G_N_ELEMENTS(names)];
    g_autoptr(GError) error = NULL;
    g_autoptr(Worksheet) worksheet = worksheet_parse(name, input.at, input.length, &error);
    check_outcome(worksheet, error);
    if (!worksheet)
        return 0;
    ARRAY_FOREACH (const FailureMode, mode, worksheet->modes) {
        g_assert_true(*mode->component && *mode->failure_mode);
        g_assert_true(failure_mode_rpn(mode) >= 1 && failure_mode_rpn(mode) <= 1000);
    }
    check_csv_reads_back(worksheet);
    return 0;
}
