#include "controller/fleet/fleet.h"

#include "common/path.h"
#include "controller/fleet/carriers/broker.h"
#include "controller/fleet/carriers/pipes.h"
#include "controller/fleet/hosts/salvage.h"

/* An agent of a standing fleet is connected already. A command has yet to log in. */
#define BROKER_PATIENCE (3 * SECOND)
#define COMMAND_PATIENCE (15 * SECOND)

struct Fleet {
    Loop *loop;
    const char *policy;
    Roster *roster;
    Store *store;
    Pipes *pipes;
    Broker *broker;
    Route route; /* to the other hosts */
};

/* Of a standing fleet, or NULL. */
static const char *reach_folder(const Reach *reach)
{
    const char *named = reach->fleet ? reach->fleet : path_from_environment("SQUALL_FLEET");
    if (named)
        return named;
    return g_file_test(FLEET_DEFAULT_FOLDER "/" FLEET_CONTROLLER_FILE, G_FILE_TEST_EXISTS)
               ? FLEET_DEFAULT_FOLDER
               : NULL;
}

bool reach_is_wide(const Reach *reach)
{
    return reach->inventory || reach_folder(reach);
}

char *reach_identify(const Reach *reach)
{
    const char *path = reach->inventory ? reach->inventory : reach_folder(reach);
    if (!path)
        return g_strdup("");
    g_autofree char *real = realpath(path, NULL);
    return g_uri_escape_string(real ? real : path, "/", true);
}

static bool reach_check(const Reach *reach, GError **error)
{
    return !(reach->inventory && reach->fleet) ||
           raise_error(error, ERROR_INVALID, "give --inventory or --fleet, not both");
}

/* With a `flaw` to set, it does not fail. */
static Roster *reach_read(const Reach *reach, GError **flaw, GError **error)
{
    g_autofree char *path = reach->inventory
                                ? g_strdup(reach->inventory)
                                : g_build_filename(reach_folder(reach), FLEET_HOSTS_FILE, NULL);
    if (flaw)
        return roster_salvage(path, reach->inventory, flaw);
    return reach->inventory ? roster_load_inventory(path, error)
                            : roster_load_enrolled(path, error);
}

Roster *reach_load_roster(const Reach *reach, GError **error)
{
    return reach_check(reach, error) ? reach_read(reach, NULL, error) : NULL;
}

static Fleet *fleet_new(Loop *loop, const char *policy)
{
    Fleet *fleet = g_new(Fleet, 1);
    *fleet = (Fleet){.loop = loop, .policy = policy};
    return fleet;
}

static bool fleet_read_inventory(Fleet *fleet, const Reach *reach, GError **flaw, GError **error)
{
    fleet->roster = reach_read(reach, flaw, error);
    if (!fleet->roster)
        return false;
    fleet->store = file_store_new(reach->inventory);
    fleet->pipes = pipes_new(fleet->loop, fleet->roster->hosts->len, COMMAND_PATIENCE);
    fleet->route = (Route){.carrier = &pipes_carrier, .medium = fleet->pipes};
    return true;
}

static bool fleet_join(Fleet *fleet, const Reach *reach, GError **flaw, GError **error)
{
    g_autofree char *credentials =
        g_build_filename(reach_folder(reach), FLEET_CONTROLLER_FILE, NULL);
    g_autoptr(Membership) membership = membership_load(credentials, error);
    if (!membership)
        return false;
    if (membership->host)
        return raise_error(error, ERROR_INVALID,
                           "%s holds a host's credentials, not a controller's", credentials);
    fleet->roster = reach_read(reach, flaw, error);
    fleet->broker = fleet->roster ? broker_connect(fleet->loop, membership, error) : NULL;
    if (!fleet->broker)
        return false;
    fleet->store = broker_store_new(fleet->broker);
    fleet->route =
        (Route){.carrier = &broker_carrier, .medium = fleet->broker, .patience = BROKER_PATIENCE};
    return true;
}

Fleet *fleet_salvage(Loop *loop, const Reach *reach, GError **flaw, GError **error)
{
    if (!reach_check(reach, error))
        return NULL;
    if (!reach_is_wide(reach))
        return fleet_open_here(loop, reach->policy);
    g_autoptr(Fleet) fleet = fleet_new(loop, reach->policy);
    bool opened = reach->inventory ? fleet_read_inventory(fleet, reach, flaw, error)
                                   : fleet_join(fleet, reach, flaw, error);
    return opened ? g_steal_pointer(&fleet) : NULL;
}

Fleet *fleet_open(Loop *loop, const Reach *reach, GError **error)
{
    return fleet_salvage(loop, reach, NULL, error);
}

Fleet *fleet_open_here(Loop *loop, const char *policy)
{
    Fleet *fleet = fleet_new(loop, policy);
    fleet->roster = roster_new();
    fleet->store = file_store_new(NULL);
    return fleet;
}

void fleet_free(Fleet *fleet)
{
    if (!fleet)
        return;
    g_clear_pointer(&fleet->store, store_free);
    g_clear_pointer(&fleet->broker, broker_free);
    g_clear_pointer(&fleet->pipes, pipes_free);
    roster_free(fleet->roster);
    g_free(fleet);
}

const Roster *fleet_roster(const Fleet *fleet)
{
    return fleet->roster;
}

Store *fleet_store(const Fleet *fleet)
{
    return fleet->store;
}

Uplink *fleet_uplink(Fleet *fleet, const Host *host, const UplinkHandlers *handlers, void *context)
{
    if (host == fleet->roster->here)
        return uplink_new(fleet->loop, fleet->policy, handlers, context);
    Route route = fleet->route;
    route.host = host;
    return uplink_new_over(fleet->loop, &route, handlers, context);
}
