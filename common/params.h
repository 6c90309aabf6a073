/* Parameter tables. A key is declared once, and its row drives loading, flags, help and the echo
 * of what was understood. */
#pragma once

#include "common/node.h"
#include "common/units.h"

typedef struct Param Param;

/* How one value is read. `value` points at `size` bytes, zeroed before `parse`. */
typedef struct {
    const char *placeholder; /* for help: "DURATION" */
    size_t size;
    bool (*parse)(const Param *param, const Node *node, void *value, GError **error);
    char *(*format)(const Param *param, const void *value); /* optional */
    void (*clear)(const Param *param, void *value); /* optional; also after a failed parse */
} ParamType;

typedef enum {
    PARAM_REQUIRED = 1 << 0,
    PARAM_LIST = 1 << 1,     /* the field is a GArray * of values: NULL if absent, never empty */
    PARAM_RAMP = 1 << 2,     /* a number that may be `FROM..TO`; the field is a Ramp */
    PARAM_POSITIVE = 1 << 3, /* a number that may not be zero */
    PARAM_QUIET = 1 << 4,    /* its fallback goes without saying, and is not echoed */
    PARAM_REPEATED = 1 << 5, /* its type reads a list itself, so its flag may be repeated */
} ParamFlags;

/* A table is an array of these that ends with a zeroed row. */
struct Param {
    const char *name;
    const ParamType *type;
    size_t offset;
    const char *help;
    unsigned flags;
    const char *fallback;       /* the default, as a user would type it; else the field stays 0 */
    double maximum;             /* of a number, in its base unit, unless 0 */
    const char *const *choices; /* of param_choice; ends with NULL */
    const Param *table;         /* of param_struct and param_include */
};

/* In the base unit of the parameter's type. The ends are equal for a plain value. */
typedef struct {
    double from, to;
} Ramp;

static inline double ramp_at(Ramp ramp, double progress)
{
    return ramp.from + (ramp.to - ramp.from) * progress;
}

/* Each comment gives the type of the field. No number may be negative. */
extern const ParamType param_text;      /* char *, not empty */
extern const ParamType param_any_text;  /* char *, possibly empty */
extern const ParamType param_path;      /* char *: absolute, from the working directory */
extern const ParamType param_flag;      /* bool */
extern const ParamType param_integer;   /* int64_t */
extern const ParamType param_duration;  /* Duration */
extern const ParamType param_share;     /* double, 0 to 1 */
extern const ParamType param_rate;      /* double, per second */
extern const ParamType param_bandwidth; /* double, bytes per second */
extern const ParamType param_size;      /* int64_t, bytes */
extern const ParamType param_choice;    /* int or an enum: the index in `choices` */
extern const ParamType param_regex;     /* GRegex * */
extern const ParamType param_errno;     /* int, from a name such as ECONNREFUSED */
extern const ParamType param_signal;    /* int, from KILL, SIGKILL or 9 */
extern const ParamType param_node;      /* Node *: a copy, for the owner to read */
extern const ParamType param_struct;    /* a nested map, loaded in place by `table`; not a list */
extern const ParamType param_include;   /* the keys of `table`, beside these; needs no name */

/* The row that brings another table's keys in, for an object that begins as that table's does. */
#define PARAM_INCLUDE(other)                                                                       \
    {                                                                                              \
        .type = &param_include, .table = (other)                                                   \
    }

/* How the loader reads a row with PARAM_RAMP, whose own type gives the unit. */
extern const ParamType param_ramp;

/* A table and the zeroed object that it fills. */
typedef struct {
    const Param *table;
    void *object;
} Binding;

/* Loads a map whose keys belong to several tables. A key in none of them is an error, with the
 * nearest name. Call params_clear on each object afterwards, also on failure. */
bool params_load_all(const Node *map, const Binding *bindings, size_t count, GError **error);
bool params_load(const Node *map, const Param *table, void *object, GError **error);

/* Frees what loading allocated. Works on a zeroed object, and twice. */
void params_clear(const Param *table, void *object);

/* The rows of a table, with those of its includes in their place: const Param. */
GPtrArray *params_list(const Param *table);

/* A value as written, for another process to load: so its paths are made absolute. */
json_t *param_to_json(const Param *param, const Node *node);

/* A JSON object that maps each key that has a value to its text, as understood. */
json_t *params_describe(const Param *table, const void *object);

/* The same for the keys that ramp, each with its value at `progress`, from 0 to 1. */
json_t *params_describe_ramps(const Param *table, const void *object, double progress);

/* What params_describe gives, in one line: "delay 300ms, peer :9000". */
char *params_summarize(const Param *table, const void *object);
