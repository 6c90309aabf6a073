/* `squall fleet add` and `remove`. Each writes hosts.yaml last: until then it has not happened, and
 * can be given again. */
#include "common/document.h"
#include "common/label.h"
#include "common/members.h"
#include "controller/fleet/hosts/roster.h"
#include "controller/fleet/setup/issuer.h"
#include "controller/fleet/setup/servers.h"
#include "controller/fleet/setup/setup.h"

typedef struct {
    FleetFolder *folder;
    Membership *controller;
    json_t *issued; /* as for servers_admit */
    json_t *hosts;  /* the map in hosts.yaml */
} Register;

static void register_clear(Register *book)
{
    json_decref(book->hosts);
    json_decref(book->issued);
    membership_free(book->controller);
    fleet_folder_free(book->folder);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Register, register_clear)

static bool hosts_check(const Node *document, const char *path, GError **error)
{
    g_autoptr(Roster) roster = roster_from_node(document, path, false, error);
    return roster != NULL;
}

static bool register_read_hosts(Register *book, GError **error)
{
    g_autofree char *path = fleet_folder_path(book->folder, FLEET_HOSTS_FILE);
    g_autoptr(Node) document = document_load_large(path, error);
    if (!document || !hosts_check(document, path, error))
        return false;
    const Node *hosts = node_get(document, "hosts");
    book->hosts = node_is_empty(hosts) ? json_object() : node_to_json(hosts);
    return true;
}

static bool register_open(Register *book, const char *path, GError **error)
{
    book->folder = fleet_folder_lock(path, error);
    if (!book->folder)
        return false;
    if (!fleet_folder_holds(book->folder, FLEET_CONTROLLER_FILE))
        return raise_error(error, ERROR_INVALID, "%s holds no fleet; `squall fleet init` makes one",
                           path);
    if (!fleet_folder_holds(book->folder, FLEET_ISSUED_FILE))
        return raise_error(error, ERROR_REFUSED,
                           "%s has no " FLEET_ISSUED_FILE
                           "; change hosts in the folder that `squall fleet init` made",
                           path);
    g_autofree char *controller = fleet_folder_path(book->folder, FLEET_CONTROLLER_FILE);
    book->controller = membership_load(controller, error);
    book->issued = book->controller ? servers_load_issued(book->folder, error) : NULL;
    return book->issued && register_read_hosts(book, error);
}

static json_t *register_users(const Register *book)
{
    return json_object_get(book->issued, "hosts");
}

/* The text of hosts.yaml, once it is known that a controller can load it. */
static char *register_format(const Register *book, GError **error)
{
    g_autoptr(GString) text =
        g_string_new(json_object_size(book->hosts) ? "hosts:\n" : "hosts: {}\n");
    const char *name;
    json_t *host;
    json_object_foreach (book->hosts, name, host) {
        g_autofree char *entry = json_dumps(host, JSON_ENCODE_ANY);
        g_string_append_printf(text, "  \"%s\": %s\n", name, entry);
    }
    g_autoptr(Node) document = document_parse_large(FLEET_HOSTS_FILE, text->str, text->len, error);
    if (document && hosts_check(document, FLEET_HOSTS_FILE, error))
        return g_string_free(g_steal_pointer(&text), FALSE);
    g_prefix_error(error, "nothing was changed, since the result would not load: ");
    return NULL;
}

static bool register_store_hosts(const Register *book, const char *text, GError **error)
{
    return fleet_folder_write(book->folder, FLEET_HOSTS_FILE, text, MODE_PUBLIC, error);
}

static bool register_store_users(const Register *book, GError **error)
{
    return servers_admit(book->folder, book->controller->servers->len, book->issued, error);
}

static bool names_check(const GPtrArray *names, GError **error)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    PTR_ARRAY_FOREACH (char, name, names) {
        if (!host_name_check(name, error))
            return false;
        if (!g_hash_table_add(seen, name))
            return raise_error(error, ERROR_INVALID, "the host %s is given twice", name);
    }
    return true;
}

/* The keys of an entry in hosts.yaml that the flags give. A label to drop has an empty value. */
static json_t *enrolment_read(const Enrolment *enrolment, GError **error)
{
    g_autoptr(json_t) labels = json_object();
    ARRAY_FOREACH (char *, label, enrolment->labels) {
        g_auto(GStrv) parts = g_strsplit(*label, "=", 2);
        g_autofree char *key = label_compose(parts[0]);
        if (!parts[1] || !g_utf8_validate(*label, -1, NULL) || json_object_get(labels, key)) {
            g_set_error(error, SQUALL_ERROR, ERROR_INVALID,
                        "--label takes KEY=VALUE, in UTF-8 and once for each key; not '%s'",
                        *label);
            return NULL;
        }
        json_object_set_new(labels, key, json_string(parts[1]));
    }
    json_t *given = json_pack("{s:O}", "labels", labels);
    if (enrolment->addresses)
        json_object_set_new(given, "addresses", json_array());
    ARRAY_FOREACH (char *, address, enrolment->addresses)
        json_array_append_new(json_object_get(given, "addresses"), json_string_nocheck(*address));
    return given;
}

static void entry_update(json_t *entry, const json_t *given)
{
    json_t *labels = json_object(), *value;
    const char *key;
    json_object_foreach (json_object_get(entry, "labels"), key, value) {
        g_autofree char *composed = label_compose(key);
        json_object_set(labels, composed, value);
    }
    json_object_set_new(entry, "labels", labels);
    json_object_foreach (json_object_get(given, "labels"), key, value) {
        if (json_string_length(value) > 0)
            json_object_set(labels, key, value);
        else
            json_object_del(labels, key);
    }
    if (json_object_get(given, "addresses"))
        json_object_set(entry, "addresses", json_object_get(given, "addresses"));
}

static bool host_refuse_unknown(const char *name, GError **error)
{
    return raise_error(error, ERROR_REFUSED, "%s is not enrolled, so nothing was changed", name);
}

static bool register_describe(Register *book, const Enrolment *enrolment, bool enrolled,
                              GError **error)
{
    g_autoptr(json_t) given = enrolment_read(enrolment, error);
    if (!given || !names_check(enrolment->names, error))
        return false;
    if (enrolment->addresses && enrolment->names->len > 1)
        return raise_error(error, ERROR_INVALID,
                           "--address belongs to one host; give each its own");
    PTR_ARRAY_FOREACH (const char, name, enrolment->names) {
        bool known = json_object_get(book->hosts, name) != NULL;
        if (enrolled && !known)
            return host_refuse_unknown(name, error);
        if (known && !enrolled)
            return raise_error(error, ERROR_REFUSED,
                               "%s is already enrolled, so nothing was changed. --relabel changes "
                               "its labels; for new credentials, `squall fleet remove` it first",
                               name);
        entry_update(member_ensure_object(book->hosts, name), given);
    }
    return true;
}

char *fleet_host_file(const char *folder, const char *host)
{
    g_autofree char *name = g_strconcat(host, ".yaml", NULL);
    return g_build_filename(folder, FLEET_HOSTS_FOLDER, name, NULL);
}

static bool register_issue(Register *book, const GPtrArray *names, GError **error)
{
    g_autofree char *authority = fleet_folder_path(book->folder, FLEET_AUTHORITY_FILE);
    g_auto(Signer) issuer = {0};
    if (!issuer_load(&issuer, authority, error) ||
        !fleet_folder_make(book->folder, FLEET_HOSTS_FOLDER, error))
        return false;
    Membership model = *book->controller;
    PTR_ARRAY_FOREACH (char, name, names) {
        model.host = name;
        g_autofree char *path = fleet_host_file(book->folder->path, name);
        g_autofree char *user = issuer_admit(&issuer, model, path, error);
        if (!user)
            return false;
        json_object_set_new(register_users(book), name, json_string(user));
    }
    return fleet_folder_flush(book->folder, error);
}

bool fleet_enrol(const char *folder, const Enrolment *enrolment, GError **error)
{
    g_auto(Register) book = {0};
    if (!register_open(&book, folder, error) || !register_describe(&book, enrolment, false, error))
        return false;
    g_autofree char *text = register_format(&book, error);
    return text && register_issue(&book, enrolment->names, error) &&
           register_store_users(&book, error) && register_store_hosts(&book, text, error);
}

bool fleet_relabel(const char *folder, const Enrolment *enrolment, GError **error)
{
    g_auto(Register) book = {0};
    if (!register_open(&book, folder, error) || !register_describe(&book, enrolment, true, error))
        return false;
    g_autofree char *text = register_format(&book, error);
    return text && register_store_hosts(&book, text, error);
}

static bool host_file_remove(const char *folder, const char *name, GError **error)
{
    g_autofree char *path = fleet_host_file(folder, name);
    return unlink(path) == 0 || errno == ENOENT ||
           raise_errno(error, errno, "cannot remove %s", path);
}

/* A host that was taken out of hosts.yaml by hand still has credentials to revoke. */
static bool register_strike(Register *book, const GPtrArray *names, GError **error)
{
    PTR_ARRAY_FOREACH (const char, name, names) {
        g_autofree char *path = fleet_host_file(book->folder->path, name);
        bool listed = json_object_del(book->hosts, name) == 0;
        bool admitted = json_object_del(register_users(book), name) == 0;
        if (!listed && !admitted && !g_file_test(path, G_FILE_TEST_EXISTS))
            return host_refuse_unknown(name, error);
    }
    return true;
}

bool fleet_revoke(const char *folder, const GPtrArray *names, GError **error)
{
    g_auto(Register) book = {0};
    if (!register_open(&book, folder, error) || !names_check(names, error) ||
        !register_strike(&book, names, error))
        return false;
    g_autofree char *text = register_format(&book, error);
    if (!text || !register_store_users(&book, error))
        return false;
    PTR_ARRAY_FOREACH (const char, name, names)
        if (!host_file_remove(folder, name, error))
            return false;
    return register_store_hosts(&book, text, error);
}
