/* The parameter types that hold a number. */
#include <math.h>

#include "common/params.h"

/* Past this a double skips whole numbers. */
#define LARGEST_EXACT_INTEGER 0x1p53

static bool number_parse(const Param *param, Unit unit, const char *text, double *value,
                         GError **error)
{
    if (!units_parse(unit, text, value, error))
        return false;
    if (*value < 0)
        return raise_error(error, ERROR_INVALID, "'%s' cannot be negative", text);
    if (unit == UNIT_NUMBER && *value != floor(*value))
        return raise_error(error, ERROR_INVALID, "'%s' is not a whole number", text);
    if (param && param->flags & PARAM_POSITIVE && *value == 0)
        return raise_error(error, ERROR_INVALID, "'%s' must be more than zero", text);
    if (param && param->maximum > 0 && *value > param->maximum)
        return raise_error(error, ERROR_INVALID, "'%s' is too large: the most is %s", text,
                           units_format_exact(unit, param->maximum).text);
    return true;
}

static bool real_load(const Param *param, Unit unit, const Node *node, double *value,
                      GError **error)
{
    const char *text = node_scalar(node, error);
    return text && (number_parse(param, unit, text, value, error) || node_locate(error, node));
}

static bool whole_load(const Param *param, Unit unit, const Node *node, int64_t *value,
                       GError **error)
{
    double number;
    if (!real_load(param, unit, node, &number, error))
        return false;
    if (unit != UNIT_NUMBER || number < LARGEST_EXACT_INTEGER) {
        *value = (int64_t)number;
        return true;
    }
    return g_ascii_string_to_signed(node->text, 10, 0, INT64_MAX, value, NULL) ||
           node_fail(error, node, "'%s' is too large", node->text);
}

static char *number_format(Unit unit, double value)
{
    return g_strdup(units_format_exact(unit, value).text);
}

#define NUMBER_TYPE(name, placeholder, Type, load, unit)                                           \
    static bool name##_parse(const Param *param, const Node *node, void *value, GError **error)    \
    {                                                                                              \
        return load(param, unit, node, value, error);                                              \
    }                                                                                              \
    static char *name##_text(const Param *param G_GNUC_UNUSED, const void *value)                  \
    {                                                                                              \
        return number_format(unit, (double)*(const Type *)value);                                  \
    }                                                                                              \
    const ParamType param_##name = {placeholder, sizeof(Type), name##_parse, name##_text, NULL}

NUMBER_TYPE(integer, "NUMBER", int64_t, whole_load, UNIT_NUMBER);
NUMBER_TYPE(duration, "DURATION", Duration, whole_load, UNIT_DURATION);
NUMBER_TYPE(size, "SIZE", int64_t, whole_load, UNIT_SIZE);
NUMBER_TYPE(share, "PERCENT", double, real_load, UNIT_SHARE);
NUMBER_TYPE(rate, "RATE", double, real_load, UNIT_RATE);
NUMBER_TYPE(bandwidth, "BANDWIDTH", double, real_load, UNIT_BANDWIDTH);

static Unit unit_of(const Param *param)
{
    static const ParamType *const types[] = {
        [UNIT_NUMBER] = &param_integer,      [UNIT_DURATION] = &param_duration,
        [UNIT_SHARE] = &param_share,         [UNIT_RATE] = &param_rate,
        [UNIT_BANDWIDTH] = &param_bandwidth, [UNIT_SIZE] = &param_size,
    };
    for (size_t unit = 0; unit < G_N_ELEMENTS(types); unit++)
        if (types[unit] == param->type)
            return (Unit)unit;
    g_assert_not_reached();
}

static bool ramp_parse(const Param *param, const Node *node, void *value, GError **error)
{
    Ramp *ramp = value;
    const char *text = node_scalar(node, error);
    if (!text)
        return false;
    const char *dots = strstr(text, "..");
    if (dots && dots[2] == '.')
        return node_fail(error, node, "a ramp is written with two dots: FROM..TO");
    g_autofree char *from = dots ? g_strndup(text, dots - text) : g_strdup(text);
    return (number_parse(param, unit_of(param), from, &ramp->from, error) &&
            number_parse(param, unit_of(param), dots ? dots + 2 : text, &ramp->to, error)) ||
           node_locate(error, node);
}

static char *ramp_format(const Param *param, const void *value)
{
    const Ramp *ramp = value;
    Unit unit = unit_of(param);
    if (ramp->from == ramp->to)
        return number_format(unit, ramp->from);
    return g_strconcat(units_format_exact(unit, ramp->from).text, "..",
                       units_format_exact(unit, ramp->to).text, NULL);
}

const ParamType param_ramp = {"FROM..TO", sizeof(Ramp), ramp_parse, ramp_format, NULL};
