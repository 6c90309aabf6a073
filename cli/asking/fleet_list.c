#include "cli/asking/fleet_list.h"

#include "cli/asking/digest_print.h"
#include "cli/output.h"
#include "cli/terminal/lists.h"
#include "cli/terminal/table.h"
#include "common/protocol.h"
#include "injector/kinds.h"

#define COLUMN_MAX_WIDTH 48
#define KINDS_MAX 3

static char *labels_format(json_t *labels)
{
    g_autoptr(json_t) pairs = json_array();
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (labels, key, value)
        json_array_append_new(pairs, json_sprintf("%s=%s", key, json_string_value(value)));
    return names_join(pairs, SIZE_MAX, 0);
}

static bool names_contain(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (g_strcmp0(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    return false;
}

/* By the shorter list: "all", "all but net.rate" or "cpu.load, disk.fill". */
static char *support_format(const json_t *supported)
{
    if (json_array_size(supported) == 0)
        return g_strdup(json_is_array(supported) ? "none" : "");
    g_autoptr(json_t) missing = json_array();
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++)
        if (!names_contain(supported, (*kind)->name))
            json_array_append_new(missing, json_string((*kind)->name));
    if (json_array_size(missing) >= json_array_size(supported))
        return names_join(supported, KINDS_MAX, 0);
    g_autofree char *exceptions = names_join(missing, KINDS_MAX, 0);
    return g_strconcat("all", *exceptions ? " but " : "", exceptions, NULL);
}

static char *active_format(const json_t *active)
{
    g_autoptr(json_t) kinds = json_array();
    for (size_t i = 0; i < json_array_size(active); i++)
        json_array_append(kinds, json_object_get(json_array_get(active, i), "kind"));
    return names_join(kinds, KINDS_MAX, 0);
}

static char **host_cells(const json_t *host)
{
    char *cells[] = {
        g_strdup(message_text(host, "name")),
        g_strdup(message_text(host, "state")),
        g_strdup(message_text(host, "squall")),
        labels_format(json_object_get(host, "labels")),
        active_format(json_object_get(host, "active")),
        support_format(json_object_get(host, "supported")),
        NULL,
    };
    return g_memdup2((void *)cells, sizeof cells);
}

static void hosts_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *digest, Page *page)
{
    g_autoptr(GPtrArray) rows = table_new(
        (const char *[]){"HOST", "STATE", "VERSION", "LABELS", "ACTIVE", "SUPPORTS", NULL});
    const json_t *hosts = json_object_get(digest, "hosts");
    for (size_t i = 0; i < json_array_size(hosts); i++)
        g_ptr_array_add(rows, (void *)host_cells(json_array_get(hosts, i)));
    g_autofree int *starts = table_measure(rows, COLUMN_MAX_WIDTH, page);
    for (unsigned i = 0; i < rows->len; i++)
        table_draw_row((char **)rows->pdata[i], starts, i == 0 ? TONE_STRONG : TONE_PLAIN, page);
}

int fleet_list_main(const Invocation *invocation)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) digest = NULL;
    Options options = invocation->options; /* where `--server` is a list, for `init` */
    options.server = options.servers ? g_array_index(options.servers, char *, 0) : NULL;
    Reach reach;
    if (options.servers && options.servers->len > 1)
        g_set_error(&error, SQUALL_ERROR, ERROR_INVALID, "fleet list takes one --server");
    else if (remote_applies(&options))
        digest = remote_get(&options, "/fleet", &error);
    else if (invocation_is_wide(invocation, &reach))
        digest = fleet_list(&reach, &error);
    else
        g_set_error(
            &error, SQUALL_ERROR, ERROR_INVALID,
            "there is no fleet to list: give --fleet or --inventory, or see `squall fleet init`");
    return digest_print(invocation, digest, error, SILENCE_SHOWN, hosts_draw);
}
