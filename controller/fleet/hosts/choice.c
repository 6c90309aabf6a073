/* Which hosts a selector comes to. Each has a rank that depends only on the seed and its name, and
 * a quota takes the first, so a larger one takes those and more. */
#include <math.h>

#include "common/label.h"
#include "common/suggest.h"
#include "common/text.h"
#include "controller/fleet/hosts/selector.h"

#define QUOTED_CHARACTERS 100

typedef struct {
    Host *host;
    uint64_t rank;
    unsigned turn; /* with `per`: how many of its value come before it */
    uint64_t value_rank;
} Candidate;

/* FNV-1a, and then SplitMix64's finisher, so that like names get unlike ranks. */
static uint64_t rank_of(const char *text, int64_t seed)
{
    uint64_t hash = 0xcbf29ce484222325 ^ ((uint64_t)seed * 0x9e3779b97f4a7c15);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
    return hash ^ (hash >> 31);
}

static GHashTable *texts_new(void)
{
    return g_hash_table_new(g_str_hash, g_str_equal);
}

static int text_compare(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* `known` has text for keys. */
static bool known_require(GHashTable *known, const char *given, const char *noun,
                          const Roster *roster, GError **error)
{
    if (g_hash_table_contains(known, given))
        return true;
    unsigned count = 0;
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(known, &count);
    qsort(names, count, sizeof *names, text_compare);
    g_autofree char *hint = suggest_name(given, names);
    g_autofree char *shown = text_abridge(given, QUOTED_CHARACTERS);
    return raise_error(error, ERROR_REFUSED, "%s has no %s '%s'%s", roster->origin, noun, shown,
                       hint);
}

static bool label_require(const Roster *roster, const char *key, GError **error)
{
    PTR_ARRAY_FOREACH (const Host, host, roster->hosts)
        if (host_label(host, key))
            return true;
    g_autoptr(GHashTable) keys = roster_label_keys(roster);
    return known_require(keys, key, "label", roster, error);
}

/* Keeps the hosts that have one of these values of the label; or of the name, if `key` is NULL. */
static void hosts_narrow(GPtrArray *hosts, const char *key, GHashTable *wanted)
{
    int kept = 0;
    PTR_ARRAY_FOREACH (Host, host, hosts) {
        const char *value = key ? host_label(host, key) : host->name;
        if (value && g_hash_table_contains(wanted, value))
            hosts->pdata[kept++] = host;
    }
    g_ptr_array_set_size(hosts, kept);
}

static bool narrow_by_names(GPtrArray *hosts, const GArray *names, const Roster *roster,
                            GError **error)
{
    g_autoptr(GHashTable) wanted = texts_new();
    ARRAY_FOREACH (char *, name, names) {
        if (!known_require(roster->by_name, *name, "host", roster, error))
            return false;
        g_hash_table_add(wanted, *name);
    }
    hosts_narrow(hosts, NULL, wanted);
    return true;
}

static bool narrow_by_label(GPtrArray *hosts, const Node *label, const Roster *roster,
                            GError **error)
{
    g_autofree char *key = label_compose(label->key->text);
    if (!label_require(roster, key, error))
        return false;
    g_autoptr(GHashTable) known = hosts_label_values(roster->hosts, key);
    g_autofree char *noun = g_strconcat("host whose ", key, " is", NULL);
    g_autoptr(GHashTable) wanted = texts_new();
    for (unsigned i = 0; i < (label->children ? label->children->len : 1); i++) {
        const Node *written = label->children ? label->children->pdata[i] : label;
        g_autofree char *value = label_compose(written->text);
        if (!known_require(known, value, noun, roster, error))
            return false;
        g_hash_table_add(wanted, g_hash_table_lookup(known, value));
    }
    hosts_narrow(hosts, key, wanted);
    return true;
}

static void narrow_to_group(GPtrArray *hosts, const char *key, int64_t seed)
{
    const char *first = NULL;
    PTR_ARRAY_FOREACH (const Host, host, hosts) {
        const char *value = host_label(host, key);
        if (value && (!first || rank_of(value, seed) < rank_of(first, seed)))
            first = value;
    }
    g_autoptr(GHashTable) wanted = texts_new();
    if (first)
        g_hash_table_add(wanted, (char *)first);
    hosts_narrow(hosts, key, wanted);
}

static bool narrow_to_matches(GPtrArray *hosts, const Selector *selector, const Roster *roster,
                              int64_t seed, GError **error)
{
    if (!roster->origin)
        return raise_error(error, ERROR_REFUSED, "'hosts' needs --inventory or a fleet");
    if (selector->names && !narrow_by_names(hosts, selector->names, roster, error))
        return false;
    PTR_ARRAY_FOREACH (const Node, label, selector->labels ? selector->labels->children : NULL)
        if (!narrow_by_label(hosts, label, roster, error))
            return false;
    const char *key = selector->group ? selector->group : selector->per;
    if (key && !label_require(roster, key, error))
        return false;
    if (selector->group)
        narrow_to_group(hosts, selector->group, seed);
    if (hosts->len > 0)
        return true;
    g_autofree char *asked = selector_describe(selector);
    return raise_error(error, ERROR_REFUSED, "'hosts' comes to no host of %s: %s", roster->origin,
                       asked);
}

/* The margin is for shares such as 29% of 100, which come out a hair short. */
static int64_t quota_size(const Quota *quota, unsigned matches)
{
    return MAX(quota->count, (int64_t)floor(quota->share * matches + 1e-9));
}

static bool size_find(const Quota *quota, const Quota *wave, unsigned matches, unsigned *size,
                      GError **error)
{
    int64_t whole = quota_is_set(quota) ? quota_size(quota, matches) : matches;
    int64_t part = wave ? MAX(quota_size(wave, matches), 1) : whole;
    if (whole == 0)
        return raise_error(error, ERROR_REFUSED,
                           "%s of the %u matching hosts is less than one; raise 'share', or write "
                           "'count: 1'",
                           units_format_exact(UNIT_SHARE, quota->share).text, matches);
    if (MAX(whole, part) > matches)
        return raise_error(error, ERROR_REFUSED,
                           "%" G_GINT64_FORMAT " hosts are asked for, and only %u match",
                           MAX(whole, part), matches);
    *size = (unsigned)MIN(whole, part);
    return true;
}

static int candidate_compare(const void *first, const void *second)
{
    const Candidate *one = first, *other = second;
    if (one->turn != other->turn)
        return one->turn < other->turn ? -1 : 1;
    if (one->value_rank != other->value_rank)
        return one->value_rank < other->value_rank ? -1 : 1;
    return (one->rank > other->rank) - (one->rank < other->rank);
}

/* Hosts without the label count as one more value. */
static void candidates_spread(GArray *candidates, const char *key, int64_t seed)
{
    g_autoptr(GHashTable) latest = texts_new();
    ARRAY_FOREACH (Candidate, candidate, candidates) {
        const char *value = host_label(candidate->host, key) ?: "";
        const Candidate *before = g_hash_table_lookup(latest, value);
        candidate->turn = before ? before->turn + 1 : 0;
        candidate->value_rank = rank_of(value, seed);
        g_hash_table_insert(latest, (char *)value, candidate);
    }
    g_array_sort(candidates, candidate_compare);
}

/* Those that are fit, by rank. NULL if they are fewer than `size`. */
static GArray *candidates_find(const GPtrArray *matches, unsigned size, const Census *census,
                               int64_t seed, GError **error)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(Candidate));
    g_autofree char *example = NULL;
    PTR_ARRAY_FOREACH (Host, host, matches) {
        g_autofree char *objection = census->statuses ? census_objection(census, host) : NULL;
        if (!objection)
            g_array_append_vals(candidates, &(Candidate){host, .rank = rank_of(host->name, seed)},
                                1);
        else if (!example)
            example = g_strjoin(" ", host->name, objection, NULL);
    }
    if (candidates->len < size) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "%s (hosts needed: %u, matching: %u, fit: %u)", example, size, matches->len,
                    candidates->len);
        return NULL;
    }
    g_array_sort(candidates, candidate_compare);
    return g_steal_pointer(&candidates);
}

static int host_compare(const void *one, const void *other)
{
    return (int)(*(Host *const *)one)->index - (int)(*(Host *const *)other)->index;
}

/* `spared`, which may be NULL, is a set of Host that do not match whatever they are. */
static GPtrArray *choose_but(GHashTable *spared, const Selector *selector, const Quota *wave,
                             const Census *census, int64_t seed, GError **error)
{
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    PTR_ARRAY_FOREACH (Host, host, census->roster->hosts)
        if (!spared || !g_hash_table_contains(spared, host))
            g_ptr_array_add(hosts, host);
    unsigned size = 0;
    if (!narrow_to_matches(hosts, selector, census->roster, seed, error) ||
        !size_find(&selector->quota, wave, hosts->len, &size, error))
        return NULL;
    g_autoptr(GArray) candidates = candidates_find(hosts, size, census, seed, error);
    if (!candidates)
        return NULL;
    if (selector->per)
        candidates_spread(candidates, selector->per, seed);
    g_ptr_array_set_size(hosts, 0);
    for (unsigned i = 0; i < size; i++)
        g_ptr_array_add(hosts, g_array_index(candidates, Candidate, i).host);
    g_ptr_array_sort(hosts, host_compare);
    return g_steal_pointer(&hosts);
}

GPtrArray *selector_choose(const Selector *selector, const Quota *wave, const Census *census,
                           int64_t seed, GError **error)
{
    return choose_but(NULL, selector, wave, census, seed, error);
}

GPtrArray *selector_choose_peers(const Selector *selector, const GPtrArray *struck,
                                 const Roster *roster, int64_t seed, GError **error)
{
    g_autoptr(GHashTable) spared = g_hash_table_new(NULL, NULL);
    if (selector->others || selector->group || quota_is_set(&selector->quota))
        PTR_ARRAY_FOREACH (Host, host, struck)
            g_hash_table_add(spared, host);
    return choose_but(spared, selector, NULL, &(Census){.roster = roster}, seed, error);
}
