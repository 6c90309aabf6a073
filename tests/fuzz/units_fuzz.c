/* The input is one value, which is read as every unit. */
#include <math.h>

#include "common/units.h"
#include "tests/fuzz/fuzz.h"

/* Below this, a double has fewer digits than are printed. */
#define TINY 1e-300

static void check_reads_back(Unit unit, double value, UnitText shown, double tolerance)
{
    g_autoptr(GError) error = NULL;
    double again = NAN;
    units_parse(unit, shown.text, &again, &error);
    g_assert_no_error(error);
    g_assert_cmpfloat(fabs(again - value), <=, fabs(value) * tolerance + TINY);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = input_text((Input){(const char *)data, size});
    for (Unit unit = UNIT_NUMBER; unit <= UNIT_SIZE; unit++) {
        g_autoptr(GError) error = NULL;
        double value = NAN;
        bool parsed = units_parse(unit, text, &value, &error);
        check_outcome(parsed, error);
        if (!parsed)
            continue;
        g_assert_true(isfinite(value) && (value >= 0 || unit == UNIT_NUMBER));
        check_reads_back(unit, value, units_format_exact(unit, value), 1e-13);
        check_reads_back(unit, value, units_format(unit, value), 0.01);
    }
    return 0;
}
