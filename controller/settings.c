#include "controller/settings.h"

#include "common/document.h"
#include "common/path.h"
#include "controller/notify/webhook.h"

#define SYSTEM_SETTINGS "/etc/squall/settings.yaml"

#define KEY(name, type) #name, &type, offsetof(Settings, name)

const Param settings_params[] = {
    {KEY(keep_for, param_duration), .flags = PARAM_POSITIVE,
     .help = "drop runs from the history that are older than this"},
    {KEY(keep_runs, param_integer), .flags = PARAM_POSITIVE,
     .help = "drop all but this many of the newest runs from the history"},
    {KEY(url, param_text), .help = "where people reach the dashboard, for links"},
    {KEY(webhooks, param_webhook), .flags = PARAM_LIST, .help = "who is told of runs"},
    {0},
};

static bool settings_check_url(Settings *settings, const Node *node, GError **error)
{
    if (!settings->url)
        return true;
    if (!g_regex_match_simple("^https?://[^\\s/?#<>|][^\\s?#<>|]*\\z", settings->url, 0, 0))
        return node_fail(error, node,
                         "write a URL with no query or fragment, such as https://squall.example");
    while (g_str_has_suffix(settings->url, "/"))
        *strrchr(settings->url, '/') = '\0';
    return true;
}

static Settings *settings_read(GError **error)
{
    const char *path =
        path_of_configuration(path_from_environment("SQUALL_SETTINGS"), SYSTEM_SETTINGS);
    g_autoptr(Node) map = path ? document_load(path, error) : node_new_map();
    if (!map)
        return NULL;
    g_autoptr(Settings) settings = g_new0(Settings, 1);
    if (!node_is_empty(map) && (!params_load(map, settings_params, settings, error) ||
                                !settings_check_url(settings, node_get(map, "url"), error)))
        return NULL;
    return g_steal_pointer(&settings);
}

/* An error gives its position, but not the line after that, which may hold a webhook's URL. */
Settings *settings_load(GError **error)
{
    g_autoptr(GError) failure = NULL;
    Settings *settings = settings_read(&failure);
    if (failure)
        g_set_error(error, SQUALL_ERROR, error_code(failure), "%.*s",
                    (int)strcspn(failure->message, "\n"), failure->message);
    return settings;
}

void settings_free(Settings *settings)
{
    if (!settings)
        return;
    params_clear(settings_params, settings);
    g_free(settings);
}
