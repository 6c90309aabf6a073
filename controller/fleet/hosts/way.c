#include "controller/fleet/hosts/way.h"

#define URI_SCHEME "ssh://"

const Param way_params[] = {
    {"ssh", &param_text, offsetof(Way, ssh), .help = "a destination for ssh: user@address"},
    {"command", &param_any_text, offsetof(Way, command), "a prefix for 'squall agent --stdio'",
     .flags = PARAM_LIST},
    {"local", &param_flag, offsetof(Way, local), .help = "it is the controller's own host"},
    {"sudo", &param_flag, offsetof(Way, sudo), .help = "run squall there through sudo"},
    {"squall", &param_text, offsetof(Way, squall), .help = "the program's path there"},
    {0},
};

void way_clear(Way *way)
{
    params_clear(way_params, way);
}

/* ssh pastes the user and the address into a ProxyCommand, which a shell reads. */
static bool destination_check(const Node *node, GError **error)
{
    const char *text = node->text;
    if (*text == '-' || strstr(text, "@-") || strstr(text, "/-"))
        return node_fail(error, node,
                         "a destination cannot start with '-'; put options in ~/.ssh/config");
    if (text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-@:/[]%+")])
        return node_fail(error, node,
                         "expected one destination, such as user@address or user@address:port; "
                         "put options in ~/.ssh/config");
    return true;
}

static bool prefix_check(const Node *node, GError **error)
{
    if (node->kind == NODE_SCALAR && strchr(node->text, ' '))
        return node_fail(error, node,
                         "no shell reads this; give a list of words: [docker, exec, -i, web]");
    return node->kind == NODE_SCALAR || !node_is_empty(node->children->pdata[0]) ||
           node_fail(error, node, "the first word must name a program");
}

bool way_check(const Way *way, const Node *entry, GError **error)
{
    if ((way->ssh != NULL) + (way->command != NULL) + way->local != 1)
        return node_fail(error, entry->key,
                         "%s needs exactly one of 'ssh', 'command' and 'local: true'",
                         entry->key->text);
    if (way->local && (way->sudo || way->squall))
        return node_fail(error, node_get(entry, way->sudo ? "sudo" : "squall")->key,
                         "this does not go with 'local', which the controller reaches by itself");
    if (way->squall && *way->squall == '-')
        return node_fail(error, node_get(entry, "squall"), "a path cannot start with '-'");
    if (way->ssh)
        return destination_check(node_get(entry, "ssh"), error);
    return way->local || prefix_check(node_get(entry, "command"), error);
}

/* ssh takes a port, and brackets around an IPv6 address, only in a URI. */
static char *destination_spell(const char *text)
{
    const char *colon = strchr(text, ':');
    bool needs_scheme = strchr(text, '[') || (colon && colon == strrchr(text, ':'));
    return g_strconcat(needs_scheme && !g_str_has_prefix(text, URI_SCHEME) ? URI_SCHEME : "", text,
                       NULL);
}

static void add_ssh(GStrvBuilder *words, const Way *way)
{
    /* These override what in a user's configuration would prompt, hang or take the session over.
     * A shared connection is used but never offered, since this one ends with the controller. */
    g_strv_builder_add_many(words, "ssh", "-T", "-x", "-oBatchMode=yes", "-oConnectTimeout=10",
                            "-oServerAliveInterval=5", "-oServerAliveCountMax=3",
                            "-oRemoteCommand=none", "-oClearAllForwardings=yes",
                            "-oControlMaster=no", "--", NULL);
    g_autofree char *destination = destination_spell(way->ssh);
    g_strv_builder_add(words, destination);
}

/* The remote shell starts in the home folder, and would not expand a quoted tilde. */
static char *program_quote(const char *path)
{
    g_autofree char *relative =
        g_str_has_prefix(path, "~/") ? g_strconcat(".", path + 1, NULL) : NULL;
    return g_shell_quote(relative ? relative : path);
}

GStrv way_command_line(const Way *way)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    if (way->ssh)
        add_ssh(words, way);
    ARRAY_FOREACH (char *, word, way->command)
        g_strv_builder_add(words, *word);
    if (way->sudo)
        g_strv_builder_add_many(words, "sudo", "-n", "--", NULL);
    const char *path = way->squall ? way->squall : "squall";
    g_autofree char *program = way->ssh ? program_quote(path) : g_strdup(path);
    g_strv_builder_add_many(words, program, "agent", "--stdio", NULL);
    return g_strv_builder_end(words);
}
