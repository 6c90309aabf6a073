#include "common/secret.h"

#include <fcntl.h>
#include <string.h>

#include "common/http.h"
#include "common/text.h"

#define FILE_LIMIT_MIB 1

const Param secret_params[] = {
    {"env", &param_text, offsetof(Secret, env), .help = "the variable that holds it"},
    {"file", &param_path, offsetof(Secret, file), .help = "the file that holds it"},
    {0},
};

static bool secret_parse(const Param *param, const Node *node, void *value, GError **error)
{
    Secret *secret = value;
    if (node->kind == NODE_SCALAR)
        return param_text.parse(param, node, &secret->text, error);
    if (node->kind != NODE_MAP || node->children->len != 1)
        return node_fail(error, node, "expected either {env: NAME} or {file: PATH}");
    if (!params_load(node, secret_params, secret, error))
        return false;
    if (secret->env && !g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]*\\z", secret->env, 0, 0))
        return node_fail(error, node_get(node, "env"),
                         "expected the name of a variable, such as API_TOKEN, with no $");
    return true;
}

static void secret_clear(G_GNUC_UNUSED const Param *param, void *value)
{
    params_clear(secret_params, value);
    g_clear_pointer(&((Secret *)value)->text, g_free);
}

const ParamType param_secret = {"SECRET", sizeof(Secret), secret_parse, NULL, secret_clear};

bool secret_is_set(const Secret *secret)
{
    return secret->env || secret->file || secret->text;
}

static bool file_append(GString *text, const char *path, GError **error)
{
    /* Opened without waiting, so that a pipe with no writer reads as empty. */
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    ssize_t count = fd < 0 ? -1 : fcntl(fd, F_SETFL, 0);
    char block[4096];
    while (count >= 0 && (count = read(fd, block, sizeof block)) > 0)
        if (g_string_append_len(text, block, count)->len > (size_t)FILE_LIMIT_MIB << 20)
            return raise_error(error, ERROR_REFUSED, "%s is over %d MiB", path, FILE_LIMIT_MIB);
    return count == 0 ||
           raise_error(error, ERROR_REFUSED, "cannot read %s: %s", path, g_strerror(errno));
}

GString *secret_file_read(const char *path, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    return file_append(text, path, error) ? g_steal_pointer(&text) : NULL;
}

static GString *secret_fetch(const Secret *secret, GError **error)
{
    if (secret->file)
        return secret_file_read(secret->file, error);
    const char *text = secret->env ? g_getenv(secret->env) : secret->text;
    if (text)
        return g_string_new(text);
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "the variable %s is not set%s", secret->env,
                g_getenv("SUDO_USER") ? "; sudo passes it on only with --preserve-env" : "");
    return NULL;
}

char *secret_read(const Secret *secret, GError **error)
{
    g_autoptr(GString) text = secret_fetch(secret, error);
    if (!text)
        return NULL;
    while (text->len > 0 && (text->str[text->len - 1] == '\n' || text->str[text->len - 1] == '\r'))
        g_string_truncate(text, text->len - 1);
    const char *value = text_skip_mark(text->str);
    bool plain = strlen(text->str) == text->len && http_is_one_line(value);
    if (plain && *value)
        return g_strdup(value);
    const char *origin = secret->file ? secret->file : secret->env;
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "%s %s", origin ? origin : "the value",
                plain ? "is empty" : "holds several lines, a control character or UTF-16");
    return NULL;
}
