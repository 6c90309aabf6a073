#include "cli/asking/fleet_list.h"
#include "cli/asking/remote.h"
#include "cli/output.h"
#include "common/suggest.h"
#include "controller/fleet/setup/setup.h"

typedef struct {
    const char *name;
    const char *flags; /* those that it takes, each between spaces */
    bool takes_hosts;

    /* Does it, and says what comes next. NULL for `list`. */
    bool (*perform)(const Options *options, const GPtrArray *hosts, Page *page, GError **error);
} Action;

static void step_draw(Page *page, int number)
{
    page_add(page, TONE_ACCENT, "  %d. ", number);
}

static void reload_draw(Page *page, const char *folder)
{
    step_draw(page, 1);
    page_paragraph(page, TONE_PLAIN,
                   "Copy %s/" FLEET_SERVERS_FOLDER "/1/" SERVER_USERS_FILE
                   " into each server's folder, and reload the servers: `systemctl reload "
                   "squall-nats`, or SIGHUP.",
                   folder);
}

static void share_draw(Page *page, int number, const char *folder)
{
    step_draw(page, number);
    page_paragraph(page, TONE_PLAIN, "Copy %s/" FLEET_HOSTS_FILE " to any other controller.",
                   folder);
}

static char *hosts_mention(const GPtrArray *hosts)
{
    return hosts->len == 1 ? g_strdup(hosts->pdata[0]) : g_strdup_printf("%u hosts", hosts->len);
}

static bool init_create(const char *folder, const GArray *servers, Page *page, GError **error)
{
    if (!fleet_create(folder, servers, error))
        return false;
    page_paragraph(page, TONE_PLAIN, "Made a fleet in %s. Next:", folder);
    int number = 1;
    ARRAY_FOREACH (const Peer, server, servers) {
        g_autofree char *address = param_peer.format(NULL, server);
        step_draw(page, number);
        page_paragraph(page, TONE_PLAIN,
                       "Copy the folder %s/" FLEET_SERVERS_FOLDER "/%d to the server %s.", folder,
                       number, address);
        number++;
    }
    step_draw(page, number);
    page_paragraph(page, TONE_PLAIN,
                   "In each copy, start `nats-server -c " SERVER_MAIN_FILE
                   "`. The unit squall-nats.service does that in /var/lib/squall-nats.");
    step_draw(page, number + 1);
    page_paragraph(page, TONE_PLAIN, "Enrol hosts with `squall fleet add HOST`.");
    return true;
}

/* `--server` is read as text, since to `list` it is a URL. */
static bool init_perform(const Options *options, G_GNUC_UNUSED const GPtrArray *hosts, Page *page,
                         GError **error)
{
    static const Param table[] = {{"--server", &param_peer, .flags = PARAM_LIST}, {0}};
    g_autoptr(Node) map = node_new_map();
    if (options->servers)
        node_set(map, table->name, node_new_list());
    ARRAY_FOREACH (char *, text, options->servers)
        node_append(node_get(map, table->name), node_new_scalar(*text));
    GArray *servers = NULL;
    bool created = params_load(map, table, (void *)&servers, error) &&
                   init_create(fleet_folder_choose(options->fleet), servers, page, error);
    params_clear(table, (void *)&servers);
    return created;
}

static bool relabel_perform(const char *folder, const Enrolment *enrolment, Page *page,
                            GError **error)
{
    if (!enrolment->labels && !enrolment->addresses)
        return raise_error(error, ERROR_INVALID, "--relabel needs --label or --address");
    if (!fleet_relabel(folder, enrolment, error))
        return false;
    g_autofree char *mention = hosts_mention(enrolment->names);
    page_paragraph(page, TONE_PLAIN, "Relabelled %s. No credentials have changed. Next:", mention);
    share_draw(page, 1, folder);
    return true;
}

static bool add_perform(const Options *options, const GPtrArray *hosts, Page *page, GError **error)
{
    const char *folder = fleet_folder_choose(options->fleet);
    Enrolment enrolment = {hosts, options->labels, options->addresses};
    if (options->relabel)
        return relabel_perform(folder, &enrolment, page, error);
    if (!fleet_enrol(folder, &enrolment, error))
        return false;
    g_autofree char *mention = hosts_mention(hosts);
    g_autofree char *file = fleet_host_file(folder, hosts->len == 1 ? mention : "HOST");
    page_paragraph(page, TONE_PLAIN, "Enrolled %s. Next:", mention);
    reload_draw(page, folder);
    step_draw(page, 2);
    page_paragraph(page, TONE_PLAIN,
                   "Copy %s to its host as /etc/squall/host.yaml, with mode 600. There, start "
                   "squall-agent.service, or `squall agent --join /etc/squall/host.yaml`.",
                   file);
    share_draw(page, 3, folder);
    return true;
}

static bool remove_perform(const Options *options, const GPtrArray *hosts, Page *page,
                           GError **error)
{
    const char *folder = fleet_folder_choose(options->fleet);
    if (!fleet_revoke(folder, hosts, error))
        return false;
    g_autofree char *mention = hosts_mention(hosts);
    page_paragraph(
        page, TONE_PLAIN,
        "Removed %s. A server accepts the old credentials until it reloads. Next:", mention);
    reload_draw(page, folder);
    share_draw(page, 2, folder);
    return true;
}

static const Action actions[] = {
    {"init", " fleet server ", false, init_perform},
    {"add", " fleet label address relabel ", true, add_perform},
    {"remove", " fleet ", true, remove_perform},
    {"list", " fleet inventory policy json server token_file ca ", false, NULL},
};

static const Action *action_find(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(actions) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(actions); i++) {
        if (g_str_equal(actions[i].name, name))
            return &actions[i];
        names[i] = actions[i].name;
    }
    g_autofree char *hint = suggest_name(name, names);
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "unknown action '%s'%s", name, hint);
    return NULL;
}

static bool action_check(const Action *action, const Invocation *invocation, GError **error)
{
    ARRAY_FOREACH (const Flag, flag, invocation->flags) {
        g_autofree char *word = g_strconcat(" ", flag->param->name, " ", NULL);
        if (node_get(flag->map, flag->param->name) && !strstr(action->flags, word))
            return raise_error(error, ERROR_INVALID, "fleet %s does not take %s", action->name,
                               flag->name);
    }
    const GPtrArray *operands = invocation->operands;
    if (action->takes_hosts && operands->len == 1)
        return raise_error(error, ERROR_INVALID, "fleet %s needs HOST...", action->name);
    if (!action->takes_hosts && operands->len > 1)
        return raise_error(error, ERROR_INVALID,
                           "unexpected argument '%s'; see `squall fleet --help`",
                           (char *)operands->pdata[1]);
    return true;
}

static bool fleet_vet(const Invocation *invocation, GError **error)
{
    const Action *action = action_find(invocation->operands->pdata[0], error);
    return action && action_check(action, invocation, error);
}

static int fleet_main(const Invocation *invocation)
{
    g_autoptr(GError) error = NULL;
    const Action *action = action_find(invocation->operands->pdata[0], &error);
    if (!action || !action_check(action, invocation, &error))
        return output_failure(error, invocation->options.json);
    if (!action->perform)
        return fleet_list_main(invocation);

    g_autoptr(GPtrArray) hosts = g_ptr_array_copy(invocation->operands, NULL, NULL);
    g_ptr_array_remove_index(hosts, 0);
    g_autoptr(Page) page = page_new(style_detect(STDOUT_FILENO));
    if (!action->perform(&invocation->options, hosts, page, &error))
        return output_failure(error, false);
    return output_text(page->text->str, VERDICT_PASSED);
}

static const Param fleet_flags[] = {
    FLAG_FLEET,
    {"server", &param_text, offsetof(Options, servers),
     "init: where hosts reach a NATS server, as ADDRESS[:PORT]; one, or three. list: the URL of a "
     "`squall serve` to ask",
     .flags = PARAM_LIST},
    {"label", &param_text, offsetof(Options, labels), "add: a label, as KEY=VALUE",
     .flags = PARAM_LIST},
    {"address", &param_text, offsetof(Options, addresses),
     "add: the host's address, in place of those that its agent reports", .flags = PARAM_LIST},
    {"relabel", &param_flag, offsetof(Options, relabel),
     .help = "add: only change the labels or addresses of enrolled hosts; KEY= drops a label"},
    FLAG_INVENTORY,
    FLAG_POLICY,
    FLAG_JSON,
    FLAG_TOKEN_FILE,
    FLAG_CA,
    {0},
};

const Command command_fleet = {
    .name = "fleet",
    .operands = "init|add|remove|list [HOST...]",
    .min_operands = 1,
    .max_operands = ROSTER_MAX_HOSTS + 1,
    .summary = "set up a standing fleet, and list its hosts",
    .details = "`init` makes a fleet's authority, its servers' configuration and the controller's "
               "credentials. `add` enrols hosts and issues their credentials, and `remove` revokes "
               "them. `list` asks each host what it supports and runs.",
    .flags = fleet_flags,
    .vet = fleet_vet,
    .main = fleet_main,
};
