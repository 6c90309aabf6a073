#include "common/membership.h"

#include <sys/stat.h>

#include "common/document.h"
#include "common/params.h"
#include "common/path.h"

#define SERVER_SCHEME "tls://"

static const Param membership_params[] = {
    {"fleet", &param_text, offsetof(Membership, fleet), .flags = PARAM_REQUIRED},
    {"host", &param_text, offsetof(Membership, host), .flags = 0},
    {"servers", &param_text, offsetof(Membership, servers), .flags = PARAM_REQUIRED | PARAM_LIST},
    {"authority", &param_text, offsetof(Membership, authority), .flags = PARAM_REQUIRED},
    {"certificate", &param_text, offsetof(Membership, certificate), .flags = PARAM_REQUIRED},
    {"key", &param_text, offsetof(Membership, key), .flags = PARAM_REQUIRED},
    {0},
};

const char *fleet_folder_choose(const char *given)
{
    return given ?: path_from_environment("SQUALL_FLEET") ?: FLEET_DEFAULT_FOLDER;
}

void membership_free(Membership *membership)
{
    if (!membership)
        return;
    params_clear(membership_params, membership);
    g_free(membership);
}

/* Of an error with a position, the first line: the next would show a line of the key. */
static void error_drop_excerpt(GError **error)
{
    if (error && *error)
        (*error)->message[strcspn((*error)->message, "\n")] = '\0';
}

static bool file_check_private(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return raise_error(error, ERROR_INVALID, "cannot read %s: %s", path, g_strerror(errno));
    if (S_ISREG(status.st_mode) && (status.st_mode & (S_IRWXG | S_IRWXO)))
        return raise_error(error, ERROR_INVALID,
                           "%s holds a key, and is open to other users; give it mode 600", path);
    return true;
}

static bool membership_check(const Membership *membership, const char *path, GError **error)
{
    ARRAY_FOREACH (char *, server, membership->servers)
        if (!g_str_has_prefix(*server, SERVER_SCHEME))
            return raise_error(error, ERROR_INVALID,
                               "%s: the server '%s' is not " SERVER_SCHEME "ADDRESS:PORT", path,
                               *server);
    const char *blocks[] = {membership->authority, membership->certificate, membership->key};
    for (size_t i = 0; i < G_N_ELEMENTS(blocks); i++)
        if (!g_regex_match_simple("^-----BEGIN .*\n-----END [A-Z ]+-----\\s*\\z", blocks[i],
                                  G_REGEX_DOTALL, 0))
            return raise_error(error, ERROR_INVALID,
                               "%s: a certificate or the key is cut short; copy the file again",
                               path);
    return true;
}

Membership *membership_load(const char *path, GError **error)
{
    g_autoptr(Node) document = file_check_private(path, error) ? document_load(path, error) : NULL;
    g_autoptr(Membership) membership = g_new0(Membership, 1);
    if (document && params_load(document, membership_params, membership, error) &&
        membership_check(membership, path, error))
        return g_steal_pointer(&membership);
    error_drop_excerpt(error);
    return NULL;
}

static void scalar_write(GString *text, const char *lead, const char *value)
{
    g_autoptr(json_t) string = json_string(value);
    g_autofree char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    g_string_append_printf(text, "%s %s\n", lead, quoted);
}

static void block_write(GString *text, const char *key, const char *block)
{
    g_string_append_printf(text, "%s: |\n", key);
    g_auto(GStrv) lines = g_strsplit(block, "\n", -1);
    for (char **line = lines; *line; line++)
        if (**line)
            g_string_append_printf(text, "  %s\n", *line);
}

bool membership_save(const Membership *membership, const char *path, GError **error)
{
    g_autoptr(GString) text = g_string_new("# Credentials for a Squall fleet. Keep them secret.\n");
    scalar_write(text, "fleet:", membership->fleet);
    if (membership->host)
        scalar_write(text, "host:", membership->host);
    g_string_append(text, "servers:\n");
    ARRAY_FOREACH (char *, server, membership->servers)
        scalar_write(text, "  -", *server);
    block_write(text, "authority", membership->authority);
    block_write(text, "certificate", membership->certificate);
    block_write(text, "key", membership->key);

    /* Newer GLib gives a replacement the mode of the file that it replaces. */
    chmod(path, S_IRUSR | S_IWUSR);
    return g_file_set_contents_full(path, text->str, (gssize)text->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT |
                                        G_FILE_SET_CONTENTS_ONLY_EXISTING,
                                    S_IRUSR | S_IWUSR, error);
}

char *subject_token(const char *host)
{
    GString *token = g_string_new(NULL);
    for (; *host; host++) {
        if (g_ascii_isalnum(*host) || *host == '-')
            g_string_append_c(token, *host);
        else
            g_string_append_printf(token, "_%02x", (unsigned char)*host);
    }
    return g_string_free(token, FALSE);
}
