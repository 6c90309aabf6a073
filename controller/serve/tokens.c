#include "controller/serve/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/secret.h"
#include "common/text.h"
#include "controller/local/access.h"

#define RANDOM_BYTES 24

const char *role_name(Role role)
{
    static const char *const names[] = {"none", "read", "operator"};
    return names[role];
}

static bool text_add_token(GString *text, const char *name, Role role)
{
    unsigned char bytes[RANDOM_BYTES];
    if (getentropy(bytes, sizeof bytes) < 0)
        return false;
    g_string_append_printf(text, "%s %s ", name, role_name(role));
    for (size_t i = 0; i < sizeof bytes; i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    g_string_append_c(text, '\n');
    return true;
}

bool tokens_create(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_mkdir_with_parents(folder, S_IRWXU) < 0 || access(folder, W_OK) < 0) {
        access_set_error(error, errno, "write in", folder);
        return false;
    }
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(GString) text =
        g_string_new("# NAME ROLE TOKEN, where ROLE is read or operator. Changes count at once.\n"
                     "# To make a token: openssl rand -hex 24\n");
    if (!text_add_token(text, "viewer", ROLE_READ) ||
        !text_add_token(text, "operator", ROLE_OPERATOR))
        return raise_errno(error, errno, "cannot make a token");
    return g_file_set_contents_full(path, text->str, -1, G_FILE_SET_CONTENTS_CONSISTENT,
                                    S_IRUSR | S_IWUSR, error);
}

static bool file_is_private(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return raise_errno(error, errno, "cannot read %s", path);
    if (!S_ISREG(status.st_mode) || (status.st_mode & (S_IRWXG | S_IRWXO)) ||
        (status.st_uid != geteuid() && status.st_uid != 0))
        return raise_error(error, ERROR_INVALID,
                           "no token counts until %s is a file of this user's with mode 600", path);
    return true;
}

/* By their digests, so that not even the length shows in the time taken. */
static bool tokens_equal(const char *one, const char *other)
{
    unsigned char digests[2][SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)one, strlen(one), digests[0]) &&
           SHA256((const unsigned char *)other, strlen(other), digests[1]) &&
           CRYPTO_memcmp(digests[0], digests[1], SHA256_DIGEST_LENGTH) == 0;
}

/* Cuts the line up, and returns its token; or NULL if it is not well formed. */
static const char *line_read(char *line, Bearer *bearer)
{
    char *words[4] = {0}, *rest = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = strtok_r(i == 0 ? line : NULL, " \t", &rest);
    if (!words[2] || (words[3] && *words[3] != '#') || strlen(words[2]) < TOKEN_MIN_LENGTH ||
        !g_str_is_ascii(words[2]) ||
        g_strlcpy(bearer->name, words[0], sizeof bearer->name) >= sizeof bearer->name)
        return NULL;
    for (bearer->role = ROLE_OPERATOR; bearer->role != ROLE_NONE; bearer->role--)
        if (g_str_equal(words[1], role_name(bearer->role)))
            return words[2];
    return NULL;
}

Bearer tokens_identify(const char *path, const char *token, GError **flaw)
{
    Bearer found = {0};
    g_autoptr(GString) text = file_is_private(path, flaw) ? secret_file_read(path, flaw) : NULL;
    g_auto(GStrv) lines = g_strsplit(text ? text_skip_mark(text->str) : "", "\n", -1);
    unsigned flawed = 0;
    for (unsigned i = 0; lines[i]; i++) {
        if (!*g_strstrip(lines[i]) || *lines[i] == '#')
            continue;
        Bearer bearer = {0};
        const char *listed = line_read(lines[i], &bearer);
        if (!listed && !flawed)
            flawed = i + 1;
        /* A token that is listed twice gets the lesser role. */
        if (listed && tokens_equal(listed, token) && (!found.role || bearer.role < found.role))
            found = bearer;
    }
    if (flawed)
        g_set_error(flaw, SQUALL_ERROR, ERROR_INVALID,
                    "line %u of %s is ignored: expected a name of at most %d bytes, 'read' or "
                    "'operator', and a token of at least %d ASCII characters",
                    flawed, path, TOKEN_NAME_MAX_BYTES, TOKEN_MIN_LENGTH);
    return found;
}
