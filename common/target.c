#include "common/target.h"

#include "common/param_words.h"
#include "common/text.h"

#define LARGEST_PID (1 << 22)

/* Leaves the path without empty or `.` parts, so that paths compare as text. */
static bool cgroup_parse(const Param *param, const Node *node, void *value, GError **error)
{
    g_autofree char *written = NULL;
    if (!param_text.parse(param, node, &written, error))
        return false;
    g_auto(GStrv) parts = g_strsplit(written, "/", 0);
    g_autoptr(GString) path = g_string_new(NULL);
    for (char **part = parts; *part; part++) {
        if (g_str_equal(*part, ".."))
            return node_fail(error, node, "a cgroup's path cannot hold '..'");
        if (**part && !g_str_equal(*part, "."))
            text_join(path, "/", *part);
    }
    if (path->len == 0)
        return node_fail(error, node,
                         "the root cgroup is the whole host; if you mean that, write "
                         "'target: everything'");
    *(char **)value = g_strdup(path->str);
    return true;
}

static const ParamType param_cgroup = {"PATH", sizeof(char *), cgroup_parse, param_text_format,
                                       param_text_clear};

#define KEY(key, kind, member) .name = key, .type = &(kind), .offset = offsetof(Target, member)

const Param target_params[] = {
    {KEY("unit", param_text, unit), .help = "a systemd unit"},
    {KEY("container", param_text, container), .help = "a container's name or id"},
    {KEY("cgroup", param_cgroup, cgroup),
     .help = "a path below the cgroup v2 root, with its children"},
    {KEY("netns", param_text, netns), .help = "a network namespace, by name or path"},
    {KEY("pid", param_integer, pids), .help = "process ids", .flags = PARAM_LIST | PARAM_POSITIVE,
     .maximum = LARGEST_PID},
    {KEY("process", param_text, process), .help = "a process's exact name"},
    {KEY("args", param_regex, args), .help = "a regular expression over the command line"},
    {KEY("user", param_text, user), .help = "the user that processes run as, by name or id"},
    {KEY("listens", param_integer, listens), .help = "a port that the process listens on",
     .flags = PARAM_POSITIVE, .maximum = UINT16_MAX},
    {KEY("everything", param_flag, everything), .help = "the whole host"},
    {0},
};

static bool target_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                         GError **error)
{
    Target *target = value;
    if (node->kind == NODE_SCALAR && g_str_equal(node->text, "everything")) {
        target->everything = true;
        return true;
    }
    if (node->kind == NODE_MAP && !params_load(node, target_params, target, error))
        return false;
    size_t keys = node->kind == NODE_MAP ? node->children->len : 0;
    size_t narrowing = keys - (node_get(node, "everything") != NULL);
    if (target->everything && narrowing > 0)
        return node_fail(error, node, "'everything' is the whole host, and takes no other key");
    if (!target->everything && narrowing == 0)
        return node_fail(error, node,
                         "a target is a map with at least one key, such as {process: NAME} or "
                         "{cgroup: PATH}, or else 'everything'");
    return true;
}

char *target_describe(const Target *target)
{
    return target->everything ? g_strdup("everything") : params_summarize(target_params, target);
}

static char *target_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    return target_describe(value);
}

static void target_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    params_clear(target_params, value);
}

const ParamType param_target = {"TARGET", sizeof(Target), target_parse, target_format,
                                target_clear};
