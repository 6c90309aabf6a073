/* Command-line flags, made from parameter tables and read into nodes. */
#pragma once

#include "common/params.h"

typedef struct {
    char *name; /* "--pulse-active" */
    const Param *param;
    const char *section; /* its heading in help, where a row with no help is left out */
    Node *map;           /* takes its value */
    const char *group;   /* the key of the nested map that takes it, or NULL */
} Flag;

#define TARGET_SECTION "Its target (all that are given must match)"

/* An array of Flag. */
GArray *flags_new(void);

/* Borrows its arguments. The keys of a nested table become `--outer-inner`. A `group` nests the
 * value without changing the flag's name. */
void flags_add(GArray *flags, const char *section, const Param *param, Node *map,
               const char *group);
void flags_add_table(GArray *flags, const char *section, const Param *table, Node *map,
                     const char *group);

/* Whether it stands alone, with no value. */
bool flag_is_switch(const Flag *flag);

/* Reads the words before any `--`, checks each value and puts it in its flag's map. Adds the words
 * that are not flags to `operands`. Errors are ERROR_INVALID, and name the flag. */
bool flags_parse(const GArray *flags, char *const *words, GPtrArray *operands, GError **error);

/* Fails if a required flag was not given. One in a group is required once the group is used. */
bool flags_require(const GArray *flags, const char *subject, GError **error);

/* Makes a loader's message about a key, `key: text`, name the flag. */
void flags_reword_error(const GArray *flags, GError *error);

/* Whether `word` comes before any `--`. */
bool words_contain(char *const *words, const char *word);

/* The words after `--`, or NULL if there is none. */
char *const *words_after_separator(char *const *words);
