#include "common/units.h"

#include <math.h>

#include "common/text.h"

#define DAY (24 * HOUR)
#define DIGITS "0123456789"
#define ROUGH_DIGITS 3
#define EXACT_DIGITS 15
#define LONGEST_VALUE 100

typedef struct {
    const char *spellings; /* each between spaces; the first is the one that is printed */
    double factor;
} Scale;

typedef struct {
    const char *noun;
    const char *examples[2]; /* units, to put after the user's own number */
    double maximum;
    const Scale *scales; /* ends with a zeroed row */
} Dimension;

static const Scale no_scales[] = {{"  ", 1}, {0}};

static const Scale duration_scales[] = {
    {" ns nsec ", 1},
    {" us \u00b5s \u03bcs usec ", MICROSECOND},
    {" ms msec millisecond milliseconds ", MILLISECOND},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", MINUTE},
    {" h hr hrs hour hours ", HOUR},
    {" d day days ", DAY},
    {0},
};

static const Scale share_scales[] = {{" % ", 0.01}, {0}};

static const Scale rate_scales[] = {
    {" /h /hr /hour ", 1.0 / 3600},
    {" /min /m /minute ", 1.0 / 60},
    {" /s /sec /second ", 1},
    {0},
};

/* tc reads `bps`, `kbps`, `mbps` and `gbps` as bytes, and most other tools as bits. */
static const Scale bandwidth_scales[] = {
    {" bit/s bit ", 1.0 / 8},
    {" kbit/s Kbit/s kbit Kbit Kbps ", 1e3 / 8},
    {" Mbit/s mbit/s Mbit mbit Mbps ", 1e6 / 8},
    {" Gbit/s gbit/s Gbit gbit Gbps ", 1e9 / 8},
    {" Tbit/s tbit/s Tbit tbit Tbps ", 1e12 / 8},
    {" B/s ", 1},
    {" kB/s KB/s ", 1e3},
    {" MB/s ", 1e6},
    {" GB/s ", 1e9},
    {" KiB/s ", 0x1p10},
    {" MiB/s ", 0x1p20},
    {" GiB/s ", 0x1p30},
    {0},
};

static const Scale size_scales[] = {
    {" B byte bytes ", 1}, {" KiB ", 0x1p10},
    {" MiB ", 0x1p20},     {" GiB ", 0x1p30},
    {" TiB ", 0x1p40},     {" kB KB ", 1e3},
    {" MB ", 1e6},         {" GB ", 1e9},
    {" TB ", 1e12},        {0},
};

static const Dimension dimensions[] = {
    [UNIT_NUMBER] = {"number", {""}, 1e300, no_scales},
    [UNIT_DURATION] = {"duration", {"ms", "s"}, 1000.0 * DAY, duration_scales},
    [UNIT_SHARE] = {"share", {"%"}, 1, share_scales},
    [UNIT_RATE] = {"rate", {"/s", "/min"}, 1e12, rate_scales},
    [UNIT_BANDWIDTH] = {"bandwidth", {"Mbit/s", "MB/s"}, 1e15 / 8, bandwidth_scales},
    [UNIT_SIZE] = {"size", {"MiB", "MB"}, 0x1p53, size_scales},
};

/* A number and the unit after it. */
typedef struct {
    double number;
    char unit[LONGEST_VALUE + 1]; /* without blanks */
} Term;

static UnitText number_text(double number, int digits)
{
    UnitText result;
    char format[16];
    /* %g would turn to an exponent before it dropped whole digits. */
    int whole = fabs(number) >= 1 && fabs(number) < 1e15 ? (int)log10(fabs(number) + 0.5) + 1 : 1;
    g_snprintf(format, sizeof format, "%%.%dg", MAX(digits, whole));
    g_ascii_formatd(result.text, sizeof result.text, format, number);
    return result;
}

static double round_to_digits(double number, int digits)
{
    return g_ascii_strtod(number_text(number, digits).text, NULL);
}

/* The length of the decimal number that starts `text`, or 0. */
static size_t number_length(const char *text)
{
    const char *at = text + (*text == '+' || *text == '-');
    size_t whole = strspn(at, DIGITS);
    size_t fraction = at[whole] == '.' ? strspn(at + whole + 1, DIGITS) : 0;
    if (whole + fraction == 0)
        return 0;
    at += whole + (fraction ? fraction + 1 : 0);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        if (g_ascii_isdigit(*exponent))
            at = exponent + strspn(exponent, DIGITS);
    }
    return at - text;
}

/* Reads up to the next number. Blanks include the no-break spaces of pasted text. */
static bool term_read(const char **cursor, Term *term)
{
    size_t length = number_length(*cursor);
    if (length == 0)
        return false;
    g_autofree char *digits = g_strndup(*cursor, length);
    *term = (Term){.number = g_ascii_strtod(digits, NULL)};
    const char *at = *cursor + length;
    for (char *out = term->unit; *at && !g_ascii_isdigit(*at); at = g_utf8_next_char(at))
        if (!g_unichar_isspace(g_utf8_get_char(at)))
            out += g_unichar_to_utf8(g_utf8_get_char(at), out);
    *cursor = at;
    return true;
}

static const Scale *scale_find(const Dimension *dimension, const char *unit)
{
    g_autofree char *word = g_strdup_printf(" %s ", unit);
    for (const Scale *scale = dimension->scales; scale->spellings; scale++)
        if (strstr(scale->spellings, word))
            return scale;
    return NULL;
}

/* The user's number with the units that it was most likely meant to have. */
static char *likely_spellings(Unit unit, const Term *term)
{
    UnitText number = number_text(term->number, EXACT_DIGITS);
    const char *const *examples = dimensions[unit].examples;
    char prefix = g_ascii_toupper(term->unit[0]);
    bool prefixed = prefix && strchr("KMG", prefix);
    if (unit == UNIT_SHARE && term->number > 0 && term->number <= 1)
        return g_strdup_printf("%s%% or %s%%", number_text(term->number * 100, EXACT_DIGITS).text,
                               number.text);
    if (unit == UNIT_BANDWIDTH && prefixed)
        return g_strdup_printf("%s%cbit/s for bits or %s%cB/s for bytes", number.text, prefix,
                               number.text, prefix);
    if (unit == UNIT_SIZE && prefixed)
        return g_strdup_printf("%s%ciB or %s%cB", number.text, prefix, number.text, prefix);
    if (!examples[1])
        return g_strconcat(number.text, examples[0], NULL);
    return g_strconcat(number.text, examples[0], " or ", number.text, examples[1], NULL);
}

static bool fail_unit(Unit unit, const char *text, const Term *term, GError **error)
{
    g_autofree char *likely = likely_spellings(unit, term);
    if (term->unit[0] == ',')
        return raise_error(error, ERROR_INVALID,
                           "'%s' has a comma; write decimals with a point, and thousands plainly",
                           text);
    if (term->number == 0 && g_ascii_tolower(term->unit[0]) == 'x')
        return raise_error(error, ERROR_INVALID, "'%s' is hexadecimal; write it in decimal", text);
    if (term->unit[0] == '.' && term->unit[1] == '.')
        return raise_error(error, ERROR_INVALID, "'%s' is a range, but one value is needed", text);
    if (unit == UNIT_NUMBER)
        return raise_error(error, ERROR_INVALID, "'%s' is not a bare number, such as %s", text,
                           likely);
    if (!term->unit[0])
        return raise_error(error, ERROR_INVALID, "'%s' needs a unit: write %s", text, likely);
    if (unit == UNIT_BANDWIDTH &&
        g_regex_match_simple("^[kmgt]?b(ps|/s)?$", term->unit, G_REGEX_CASELESS, 0))
        return raise_error(error, ERROR_INVALID, "tools disagree on what '%s' means: write %s",
                           text, likely);
    return raise_error(error, ERROR_INVALID, "'%s' is not a %s: write it like %s", text,
                       dimensions[unit].noun, likely);
}

static bool fail_number(Unit unit, const char *text, GError **error)
{
    const Term sample = {.number = 10};
    g_autofree char *likely = likely_spellings(unit, &sample);
    if (!*text)
        return raise_error(error, ERROR_INVALID, "expected a %s, such as %s", dimensions[unit].noun,
                           likely);
    return raise_error(error, ERROR_INVALID, "'%s' is not a %s: write a finite number, such as %s",
                       text, dimensions[unit].noun, likely);
}

/* Only a duration may have several terms, as in `1m30s`. */
static bool sum_terms(Unit unit, const char *text, double *sum, GError **error)
{
    const Scale *previous = NULL;
    const char *cursor = text;
    do {
        Term term;
        if (!term_read(&cursor, &term))
            return fail_number(unit, text, error);
        const Scale *scale = scale_find(&dimensions[unit], term.unit);
        if (!scale && strstr(term.unit, ".."))
            g_strlcpy(term.unit, "..", sizeof term.unit);
        if (!scale || (*cursor && unit != UNIT_DURATION))
            return fail_unit(unit, text, &term, error);
        if (previous && scale >= previous)
            return raise_error(error, ERROR_INVALID,
                               "'%s' must give each unit once, largest first, as in 1m30s", text);
        *sum += term.number * scale->factor;
        previous = scale;
    } while (*cursor);
    return true;
}

bool units_parse(Unit unit, const char *text, double *value, GError **error)
{
    g_autofree char *stripped = g_strstrip(g_strdup(text));
    g_autofree char *clean = text_printable(stripped, -1);
    double sum = 0;
    if (strlen(clean) > LONGEST_VALUE)
        return raise_error(error, ERROR_INVALID, "too long for a %s", dimensions[unit].noun);
    if (!sum_terms(unit, clean, &sum, error))
        return false;
    if (*clean == '-' && unit != UNIT_NUMBER)
        return raise_error(error, ERROR_INVALID, "'%s' cannot be negative", clean);
    /* So that 99.9% equals 999.0 / 1000, which 99.9 * 0.01 does not. */
    if (unit == UNIT_SHARE)
        sum = round_to_digits(sum, EXACT_DIGITS);
    if (fabs(sum) > dimensions[unit].maximum)
        return raise_error(error, ERROR_INVALID, "'%s' is too large: the most is %s", clean,
                           units_format_exact(unit, dimensions[unit].maximum).text);
    *value = unit == UNIT_DURATION || unit == UNIT_SIZE ? round(sum) : sum;
    return true;
}

static void append_term(UnitText *result, double number, int digits, const Scale *scale)
{
    size_t used = strlen(result->text);
    const char *name = scale->spellings + 1;
    g_snprintf(result->text + used, sizeof result->text - used, "%s%.*s",
               number_text(number, digits).text, (int)strcspn(name, " "), name);
}

/* Uses the largest scale that gives at least 1, among those that come first and rise. */
static UnitText format_scaled(const Scale *scale, double value, int digits)
{
    while (scale[1].factor > scale->factor &&
           (value == 0 ? scale->factor < 1 && scale[1].factor <= 1
                       : round_to_digits(fabs(value) / scale[1].factor, digits) >= 1))
        scale++;
    UnitText result = {""};
    append_term(&result, value / scale->factor, digits, scale);
    return result;
}

static UnitText format_duration(double value, int digits)
{
    if (value == 0)
        return (UnitText){"0s"};
    if (round_to_digits(value / SECOND, digits) < 60 || value > 0x1p62)
        return format_scaled(duration_scales, value, digits);
    double grain = digits == EXACT_DIGITS ? 1 : value < HOUR ? (double)SECOND : (double)MINUTE;
    Duration rest = (Duration)(round(value / grain) * grain);
    UnitText result = {""};
    const Scale *scale = &duration_scales[G_N_ELEMENTS(duration_scales) - 2];
    for (; scale->factor > SECOND; scale--) {
        Duration whole = rest / (Duration)scale->factor;
        if (whole > 0)
            append_term(&result, (double)whole, digits, scale);
        rest %= (Duration)scale->factor;
    }
    if (rest > 0)
        append_term(&result, (double)rest / SECOND, digits, scale);
    return result;
}

static UnitText format_value(Unit unit, double value, int digits)
{
    if (!isfinite(value))
        return number_text(value, digits);
    if (unit == UNIT_DURATION)
        return format_duration(value, digits);
    /* What matters in 99.96% is how far it is from 100%. */
    if (unit == UNIT_SHARE && value > 0.99 && value < 1)
        digits = CLAMP(2 - (int)floor(log10(1 - value)), digits, EXACT_DIGITS);
    return format_scaled(dimensions[unit].scales, value, digits);
}

UnitText units_format(Unit unit, double value)
{
    return format_value(unit, value, ROUGH_DIGITS);
}

UnitText units_format_exact(Unit unit, double value)
{
    return format_value(unit, value, EXACT_DIGITS);
}
