/* The parameter types that hold text, or one of a set of names. */
#include "common/param_words.h"

#include <signal.h>

#include "common/path.h"
#include "common/suggest.h"

static bool any_text_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                           GError **error)
{
    *(char **)value = g_strdup(node_scalar(node, error));
    return *(char **)value != NULL;
}

/* The text of a scalar that is not empty. */
static const char *word_of(const Node *node, GError **error)
{
    if (!node_is_empty(node))
        return node_scalar(node, error);
    node_set_error(error, node, "expected a value");
    return NULL;
}

static bool text_parse(const Param *param, const Node *node, void *value, GError **error)
{
    return word_of(node, error) && any_text_parse(param, node, value, error);
}

char *param_text_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    return g_strdup(*(char *const *)value);
}

void param_text_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    g_clear_pointer((char **)value, g_free);
}

const ParamType param_text = {"TEXT", sizeof(char *), text_parse, param_text_format,
                              param_text_clear};
const ParamType param_any_text = {"TEXT", sizeof(char *), any_text_parse, param_text_format,
                                  param_text_clear};

static bool path_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                       GError **error)
{
    const char *word = word_of(node, error);
    *(char **)value = word ? g_strdup(path_absolute(word)) : NULL;
    return word != NULL;
}

const ParamType param_path = {"PATH", sizeof(char *), path_parse, param_text_format,
                              param_text_clear};

/* The index of `word` in `names`, whatever its case, or -1. */
static int word_find(const char *word, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (g_ascii_strcasecmp(word, names[i]) == 0)
            return i;
    return -1;
}

static bool flag_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                       GError **error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
    const char *word = node_scalar(node, error);
    if (!word)
        return false;
    int index = word_find(word, words);
    if (index < 0)
        return node_fail(error, node, "expected true or false");
    *(bool *)value = index % 2;
    return true;
}

static char *flag_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    return g_strdup(*(const bool *)value ? "true" : "false");
}

const ParamType param_flag = {"BOOL", sizeof(bool), flag_parse, flag_format, NULL};

static bool name_parse(const Node *node, const char *noun, const char *word,
                       const char *const *names, int *index, GError **error)
{
    int found = word_find(word, names);
    if (found >= 0) {
        *index = found;
        return true;
    }
    g_autofree char *hint = suggest_name(word, names);
    return node_fail(error, node, "unknown %s '%s'%s", noun, node->text, hint);
}

static bool choice_parse(const Param *param, const Node *node, void *value, GError **error)
{
    const char *word = node_scalar(node, error);
    return word && name_parse(node, param->name, word, param->choices, value, error);
}

static char *choice_format(const Param *param, const void *value)
{
    return g_strdup(param->choices[*(const int *)value]);
}

const ParamType param_choice = {"CHOICE", sizeof(int), choice_parse, choice_format, NULL};

/* Finds the number, from 1 to `last`, that the C library calls `word`. */
static bool number_find(const Node *node, const char *noun, const char *word,
                        const char *(*name_of)(int), int last, int *value, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(int));
    for (int number = 1; number <= last; number++)
        if (name_of(number)) {
            g_ptr_array_add(names, (void *)name_of(number));
            g_array_append_val(numbers, number);
        }
    g_ptr_array_add(names, NULL);
    int index;
    if (!name_parse(node, noun, word, (const char *const *)names->pdata, &index, error))
        return false;
    *value = g_array_index(numbers, int, index);
    return true;
}

static bool errno_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                        GError **error)
{
    const char *word = word_of(node, error);
    if (!word)
        return false;
    if (g_ascii_isdigit(*word))
        return node_fail(error, node, "give the error's name, such as ECONNREFUSED");
    /* The C library knows only one name for each number. */
    if (g_ascii_strcasecmp(word, "EWOULDBLOCK") == 0)
        word = "EAGAIN";
    else if (g_ascii_strcasecmp(word, "ENOTSUP") == 0)
        word = "EOPNOTSUPP";
    return number_find(node, "errno", word, strerrorname_np, EHWPOISON, value, error);
}

static char *errno_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    return g_strdup(strerrorname_np(*(const int *)value));
}

const ParamType param_errno = {"ERRNO", sizeof(int), errno_parse, errno_format, NULL};

static bool signal_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                         GError **error)
{
    const char *word = word_of(node, error);
    if (!word)
        return false;
    if (g_ascii_isalpha(*word)) {
        word += g_ascii_strncasecmp(word, "SIG", 3) == 0 ? 3 : 0;
        return number_find(node, "signal", word, sigabbrev_np, SIGSYS, value, error);
    }
    gint64 number;
    if (!g_ascii_string_to_signed(word, 10, 1, SIGRTMAX, &number, NULL))
        return node_fail(error, node, "a signal is a name such as KILL, or a number from 1 to %d",
                         SIGRTMAX);
    *(int *)value = (int)number;
    return true;
}

static char *signal_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    int number = *(const int *)value;
    return sigabbrev_np(number) ? g_strdup(sigabbrev_np(number)) : g_strdup_printf("%d", number);
}

const ParamType param_signal = {"SIGNAL", sizeof(int), signal_parse, signal_format, NULL};

static bool regex_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                        GError **error)
{
    const char *pattern = word_of(node, error);
    if (!pattern)
        return false;
    *(GRegex **)value = g_regex_new(pattern, 0, 0, error);
    return *(GRegex **)value || node_locate(error, node);
}

static char *regex_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    const GRegex *regex = *(GRegex *const *)value;
    return regex ? g_strdup(g_regex_get_pattern(regex)) : NULL;
}

static void regex_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    g_clear_pointer((GRegex **)value, g_regex_unref);
}

const ParamType param_regex = {"REGEX", sizeof(GRegex *), regex_parse, regex_format, regex_clear};

static bool copy_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                       GError **error G_GNUC_UNUSED)
{
    *(Node **)value = node_copy(node);
    return true;
}

static void copy_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    g_clear_pointer((Node **)value, node_free);
}

const ParamType param_node = {"VALUE", sizeof(Node *), copy_parse, NULL, copy_clear};
