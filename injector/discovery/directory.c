#include "injector/discovery/directory.h"

#include <arpa/nameser.h>
#include <resolv.h>

#define NAMES_OF_ONE_ADDRESS 32

typedef struct {
    char *name;
    Instant learnt;
} Entry;

struct Directory {
    GHashTable *addresses; /* a GArray of Entry, oldest first, by the GBytes of an address */
    unsigned count;
};

static void entry_clear(void *entry)
{
    g_free(((Entry *)entry)->name);
}

Directory *directory_new(void)
{
    Directory *directory = g_new0(Directory, 1);
    directory->addresses = bytes_table_new((GDestroyNotify)g_array_unref);
    return directory;
}

void directory_free(Directory *directory)
{
    g_hash_table_unref(directory->addresses);
    g_free(directory);
}

bool directory_is_full(const Directory *directory)
{
    return directory->count >= DIRECTORY_MAX_ENTRIES;
}

static GArray *directory_entries(const Directory *directory, const struct in6_addr *address)
{
    g_autoptr(GBytes) key = g_bytes_new_static(address, sizeof *address);
    return g_hash_table_lookup(directory->addresses, key);
}

/* A name of digits and dots alone would be read as an address. */
static bool name_is_telling(const char *name)
{
    return !name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS ".-_")] &&
           name[strspn(name, G_CSET_DIGITS ".")] && strlen(name) < NS_MAXCDNAME &&
           !g_str_has_prefix(name, "localhost") && !g_str_has_prefix(name, "ip6-");
}

void directory_add(Directory *directory, const char *name, const struct in6_addr *address,
                   Instant at)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    if (directory_is_full(directory) || !name_is_telling(lower))
        return;
    GArray *entries = directory_entries(directory, address);
    if (!entries) {
        entries = g_array_new(false, false, sizeof(Entry));
        g_array_set_clear_func(entries, entry_clear);
        g_hash_table_insert(directory->addresses, g_bytes_new(address, sizeof *address), entries);
    }
    ARRAY_FOREACH (const Entry, entry, entries)
        if (g_str_equal(entry->name, lower) || entries->len == NAMES_OF_ONE_ADDRESS)
            return;
    Entry entry = {g_steal_pointer(&lower), at};
    g_array_append_val(entries, entry);
    directory->count++;
}

const char *directory_find(const Directory *directory, const struct in6_addr *address,
                           Instant dialled)
{
    const char *name = NULL;
    GArray *entries = directory_entries(directory, address);
    ARRAY_FOREACH (const Entry, entry, entries)
        if (!name || entry->learnt <= dialled)
            name = entry->name;
    return name;
}

static bool record_read_address(const ns_rr *record, struct in6_addr *address)
{
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    size_t size = record->type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ;
    if ((record->type != ns_t_a && record->type != ns_t_aaaa) || record->rdlength != size)
        return false;
    memcpy(address->s6_addr + sizeof *address - size, record->rdata, size);
    return true;
}

/* Like the C library, this takes the aliases to be in order. */
void directory_take_answer(Directory *directory, const uint8_t *message, size_t length, Instant at)
{
    ns_msg parsed;
    ns_rr question, record;
    if (ns_initparse(message, (int)length, &parsed) < 0 ||
        ns_parserr(&parsed, ns_s_qd, 0, &question) < 0)
        return;
    char owner[NS_MAXDNAME];
    g_strlcpy(owner, question.name, sizeof owner);
    for (int index = 0; ns_parserr(&parsed, ns_s_an, index, &record) == 0; index++) {
        struct in6_addr address;
        if (record.rr_class != ns_c_in || g_ascii_strcasecmp(record.name, owner) != 0)
            continue;
        if (record_read_address(&record, &address))
            directory_add(directory, question.name, &address, at);
        else if (record.type == ns_t_cname &&
                 dn_expand(message, message + length, record.rdata, owner, sizeof owner) < 0)
            return;
    }
}
