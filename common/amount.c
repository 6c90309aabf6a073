#include "common/amount.h"

/* The row by which the loader of ramps reads an amount of this form. */
static Param amount_row(const Amount *amount)
{
    return amount->is_share ? (Param){.type = &param_share, .maximum = 1}
                            : (Param){.type = &param_size};
}

static bool amount_ramp_parse(const Param *param, const Node *node, void *value, GError **error)
{
    Amount *amount = value;
    const char *text = node_scalar(node, error);
    if (!text)
        return false;
    amount->is_share = strchr(text, '%');
    Param row = amount_row(amount);
    if (!g_str_equal(text, "0") && !param_ramp.parse(&row, node, &amount->value, error))
        return false;
    if (param->flags & PARAM_POSITIVE && MAX(amount->value.from, amount->value.to) == 0)
        return node_fail(error, node, "'%s' must be more than zero", text);
    return true;
}

static bool amount_parse(const Param *param, const Node *node, void *value, GError **error)
{
    if (node->kind == NODE_SCALAR && strstr(node->text, ".."))
        return node_fail(error, node, "'%s' cannot ramp: give one size or share", param->name);
    return amount_ramp_parse(param, node, value, error);
}

static char *amount_format(G_GNUC_UNUSED const Param *param, const void *value)
{
    const Amount *amount = value;
    Param row = amount_row(amount);
    return param_ramp.format(&row, &amount->value);
}

const ParamType param_amount = {"SIZE|PERCENT", sizeof(Amount), amount_parse, amount_format, NULL};
const ParamType param_amount_ramp = {"SIZE|PERCENT", sizeof(Amount), amount_ramp_parse,
                                     amount_format, NULL};
