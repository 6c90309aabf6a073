#include "cli/flags.h"

#include "common/suggest.h"

static void flag_clear(void *flag)
{
    g_free(((Flag *)flag)->name);
}

GArray *flags_new(void)
{
    GArray *flags = g_array_new(false, false, sizeof(Flag));
    g_array_set_clear_func(flags, flag_clear);
    return flags;
}

static void flags_append(GArray *flags, Flag flag, const char *outer)
{
    flag.name = outer ? g_strconcat("--", outer, "-", flag.param->name, NULL)
                      : g_strconcat("--", flag.param->name, NULL);
    g_strdelimit(flag.name, "_", '-');
    g_array_append_val(flags, flag);
}

void flags_add(GArray *flags, const char *section, const Param *param, Node *map, const char *group)
{
    if (param->type != &param_struct) {
        flags_append(flags, (Flag){NULL, param, section, map, group}, NULL);
        return;
    }
    g_autoptr(GPtrArray) rows = params_list(param->table);
    PTR_ARRAY_FOREACH (const Param, row, rows)
        flags_append(flags, (Flag){NULL, row, section, map, param->name}, param->name);
}

void flags_add_table(GArray *flags, const char *section, const Param *table, Node *map,
                     const char *group)
{
    g_autoptr(GPtrArray) rows = params_list(table);
    PTR_ARRAY_FOREACH (const Param, row, rows)
        flags_add(flags, section, row, map, group);
}

bool flag_is_switch(const Flag *flag)
{
    return flag->param->type == &param_flag;
}

/* The map that holds the flag's value. NULL for a group that is not used yet. */
static Node *flag_home(const Flag *flag)
{
    return flag->group ? node_get(flag->map, flag->group) : flag->map;
}

static const Flag *flags_find(const GArray *flags, const char *given, GError **error)
{
    g_autofree char *name = g_strdelimit(g_strdup(given), "_", '-');
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    ARRAY_FOREACH (const Flag, flag, flags) {
        if (g_str_equal(flag->name, name))
            return flag;
        if (flag->param->help)
            g_ptr_array_add(names, flag->name);
    }
    g_ptr_array_add(names, "--help");
    g_ptr_array_add(names, NULL);
    g_autofree char *hint = suggest_name(name, (const char *const *)names->pdata);
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "unknown flag '%s'%s", given, hint);
    return NULL;
}

/* Loads the value alone, under the flag's name, so that a complaint carries that name. */
static bool flag_check(const Flag *flag, const char *text, GError **error)
{
    Param table[2] = {*flag->param};
    table[0].name = flag->name;
    table[0].offset = 0;
    g_autofree void *field = g_malloc0(MAX(flag->param->type->size, sizeof(Ramp)));
    g_autoptr(Node) map = node_new_map();
    node_set(map, flag->name, node_new_scalar(text));
    bool valid = params_load(map, table, field, error);
    params_clear(table, field);
    return valid;
}

static bool flag_store(const Flag *flag, const char *text, GError **error)
{
    if (!flag_check(flag, text, error))
        return false;
    if (!flag_home(flag))
        node_set(flag->map, flag->group, node_new_map());

    Node *home = flag_home(flag);
    const char *key = flag->param->name;
    if (flag->param->flags & (PARAM_LIST | PARAM_REPEATED)) {
        if (!node_get(home, key))
            node_set(home, key, node_new_list());
        node_append(node_get(home, key), node_new_scalar(text));
        return true;
    }
    const Node *earlier = node_get(home, key);
    if (earlier && !g_str_equal(earlier->text, text))
        return raise_error(error, ERROR_INVALID, "%s is given twice, and takes one value",
                           flag->name);
    node_set(home, key, node_new_scalar(text));
    return true;
}

/* Reads the flag at `*word`, and leaves that at the last word it used. */
static bool flags_take(const GArray *flags, char *const **word, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(**word, "=", 2);
    const Flag *flag = flags_find(flags, parts[0], error);
    if (!flag)
        return false;
    if (parts[1] || flag_is_switch(flag))
        return flag_store(flag, parts[1] ? parts[1] : "true", error);

    const char *next = (*word)[1];
    if (!next || g_str_has_prefix(next, "--"))
        return raise_error(error, ERROR_INVALID, "%s needs a value: %s=%s", flag->name, flag->name,
                           flag->param->type->placeholder);
    ++*word;
    return flag_store(flag, next, error);
}

bool flags_parse(const GArray *flags, char *const *words, GPtrArray *operands, GError **error)
{
    for (char *const *word = words; *word && !g_str_equal(*word, "--"); word++) {
        if (**word != '-' || !(*word)[1])
            g_ptr_array_add(operands, *word);
        else if (!flags_take(flags, &word, error))
            return false;
    }
    return true;
}

bool flags_require(const GArray *flags, const char *subject, GError **error)
{
    ARRAY_FOREACH (const Flag, flag, flags) {
        const Node *home = flag_home(flag);
        if ((flag->param->flags & PARAM_REQUIRED) && home && !node_get(home, flag->param->name))
            return raise_error(error, ERROR_INVALID, "%s needs %s %s", subject, flag->name,
                               flag->param->type->placeholder);
    }
    return true;
}

void flags_reword_error(const GArray *flags, GError *error)
{
    ARRAY_FOREACH (const Flag, flag, flags) {
        g_autofree char *prefix = g_strconcat(flag->param->name, ": ", NULL);
        if (!g_str_has_prefix(error->message, prefix))
            continue;
        g_autofree char *message = error->message;
        error->message = g_strconcat(flag->name, ": ", message + strlen(prefix), NULL);
        return;
    }
}

bool words_contain(char *const *words, const char *word)
{
    for (; *words && !g_str_equal(*words, "--"); words++)
        if (g_str_equal(*words, word))
            return true;
    return false;
}

char *const *words_after_separator(char *const *words)
{
    for (; *words; words++)
        if (g_str_equal(*words, "--"))
            return words + 1;
    return NULL;
}
