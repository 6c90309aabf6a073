/* `squall fleet init`. */
#include <fcntl.h>
#include <sys/stat.h>

#include "controller/fleet/setup/issuer.h"
#include "controller/fleet/setup/servers.h"
#include "controller/fleet/setup/setup.h"

/* There from before the first file until after the last. What lies beside it was never in use. */
#define UNFINISHED_MARK ".unfinished"

static bool home_make(const char *path, GError **error)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    if (g_mkdir_with_parents(parent, 0755) == 0 && (mkdir(path, 0700) == 0 || errno == EEXIST))
        return true;
    return raise_error(error, ERROR_REFUSED, "cannot make %s: %s", path, g_strerror(errno));
}

static bool home_claim(const FleetFolder *folder, GError **error)
{
    if (fleet_folder_holds(folder, FLEET_CONTROLLER_FILE))
        return raise_error(error, ERROR_REFUSED,
                           "%s already holds a fleet; name another folder with --fleet",
                           folder->path);
    if (fleet_folder_holds(folder, UNFINISHED_MARK))
        return true;
    g_autoptr(GDir) entries = g_dir_open(folder->path, 0, error);
    if (!entries)
        return false;
    const char *entry = g_dir_read_name(entries);
    if (entry)
        return raise_error(error, ERROR_REFUSED,
                           "%s is not empty: it holds %s. Name another folder with --fleet",
                           folder->path, entry);
    return mkdirat(folder->fd, UNFINISHED_MARK, 0700) == 0 ||
           raise_errno(error, errno, "cannot write in %s", folder->path);
}

/* The controller's file makes the folder a fleet, so it takes its name last. */
static bool controller_admit(const FleetFolder *folder, const Signer *issuer, Membership model,
                             GError **error)
{
    g_autofree char *draft = fleet_folder_path(folder, "." FLEET_CONTROLLER_FILE);
    g_autofree char *path = fleet_folder_path(folder, FLEET_CONTROLLER_FILE);
    g_autofree char *user = issuer_admit(issuer, model, draft, error);
    if (!user)
        return false;
    g_autoptr(json_t) issued = json_pack("{s:s, s:{}}", "controller", user, "hosts");
    if (!servers_admit(folder, model.servers->len, issued, error) ||
        !fleet_folder_flush(folder, error))
        return false;
    if (rename(draft, path) < 0 || unlinkat(folder->fd, UNFINISHED_MARK, AT_REMOVEDIR) < 0)
        return raise_errno(error, errno, "cannot write %s", path);
    return fleet_folder_flush(folder, error);
}

bool fleet_create(const char *path, const GArray *servers, GError **error)
{
    g_autoptr(GArray) urls = servers_check(servers, error);
    g_autoptr(FleetFolder) folder =
        urls && home_make(path, error) ? fleet_folder_lock(path, error) : NULL;
    g_autofree char *id = g_uuid_string_random();
    g_autofree char *title = g_strconcat("Squall fleet ", id, NULL);
    g_auto(Signer) issuer = {0};
    if (!folder || !home_claim(folder, error) || !issuer_create(&issuer, title, error))
        return false;
    g_autofree char *secret = issuer_export(&issuer, true);
    g_autofree char *authority = issuer_export(&issuer, false);
    Membership model = {.fleet = id, .servers = urls, .authority = authority};
    return fleet_folder_write(folder, FLEET_AUTHORITY_FILE, secret, MODE_SECRET, error) &&
           fleet_folder_write(folder, FLEET_HOSTS_FILE, "hosts: {}\n", MODE_PUBLIC, error) &&
           servers_write(folder, servers, &issuer, error) &&
           controller_admit(folder, &issuer, model, error);
}
