#include "injector/calls/feed.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "common/cgroup.h"

#include <calls.skel.h>

/* gcc's analyser cannot see that libbpf keeps what the generated skeleton allocates. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

/* Bounds both a message and the time that the loop spends on it. */
#define SIGHTINGS_AT_ONCE 16384

/* A survey reports each of about so many calls to a peer, and ever fewer after them. */
#define CALLS_BEFORE_SAMPLING 4096
#define LEAST_SAMPLING_STEP 256

#define SAME_PLACE(member)                                                                         \
    (offsetof(struct calls_bpf__bss, member) == offsetof(struct network_bpf__bss, member))
G_STATIC_ASSERT(sizeof(struct calls_bpf__bss) == sizeof(struct network_bpf__bss) &&
                SAME_PLACE(generation) && SAME_PLACE(rules) && SAME_PLACE(clauses));

struct Feed {
    Network *network;
    struct calls_bpf *bpf;
    struct ring_buffer *ring;
    GArray *pending; /* struct sighting */
    unsigned taken;  /* from the ring, in this read */

    /* Of a survey. */
    struct ring_buffer *answers;
    AnswerVisitor visit_answer;
    void *context;

    /* Under the network's `feeds_lock`. */
    GArray *told;
    uint64_t untold;
};

void feed_free(Feed *feed)
{
    g_mutex_lock(&feed->network->feeds_lock);
    feed->network->feeds = g_slist_remove(feed->network->feeds, feed);
    g_mutex_unlock(&feed->network->feeds_lock);
    ring_buffer__free(feed->ring);
    ring_buffer__free(feed->answers);
    calls_bpf__destroy(feed->bpf);
    g_array_unref(feed->pending);
    g_array_unref(feed->told);
    g_free(feed);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Feed, feed_free)

static int feed_take(void *context, void *sighting, size_t size G_GNUC_UNUSED)
{
    Feed *feed = context;
    g_array_append_vals(feed->pending, sighting, 1);
    return ++feed->taken < SIGHTINGS_AT_ONCE ? 0 : -EAGAIN;
}

static int feed_take_answer(void *context, void *answer, size_t size G_GNUC_UNUSED)
{
    Feed *feed = context;
    feed->visit_answer(feed->context, answer);
    return ++feed->taken < SIGHTINGS_AT_ONCE ? 0 : -EAGAIN;
}

/* Of the network programs' maps, these use a few and need no copy of the others. */
static bool maps_share(struct calls_bpf *bpf, const struct network_bpf *network)
{
    struct bpf_map *map = NULL;
    bpf_object__for_each_map (map, bpf->obj)
        if (!bpf_map__is_internal(map) && map != bpf->maps.owners && map != bpf->maps.members &&
            map != bpf->maps.destinations &&
            bpf_object__find_map_by_name(network->obj, bpf_map__name(map)))
            bpf_map__set_autocreate(map, false);
    return bpf_map__reuse_fd(bpf->maps.bss, bpf_map__fd(network->maps.bss)) == 0 &&
           bpf_map__reuse_fd(bpf->maps.owners, bpf_map__fd(network->maps.owners)) == 0 &&
           bpf_map__reuse_fd(bpf->maps.destinations, bpf_map__fd(network->maps.destinations)) ==
               0 &&
           bpf_map__reuse_fd(bpf->maps.members, bpf_map__fd(network->maps.members)) == 0;
}

static void survey_configure(struct calls_bpf *bpf, bool surveying)
{
    bpf->rodata->surveying = surveying;
    bpf->rodata->sampling_step =
        MAX(LEAST_SAMPLING_STEP, CALLS_BEFORE_SAMPLING / g_get_num_processors());
    if (surveying)
        return;
    bpf_program__set_autoload(bpf->progs.squall_made, false);
    bpf_map__set_max_entries(bpf->maps.contacts, 1);
    bpf_map__set_max_entries(bpf->maps.tallies, 1);
    bpf_map__set_max_entries(bpf->maps.hushes, 1);
    bpf_map__set_max_entries(bpf->maps.exchanges, 1);
    bpf_map__set_max_entries(bpf->maps.dns_answers, (__u32)getpagesize());
}

static bool feed_load(Feed *feed, bool whole_namespace, bool surveying, uint16_t served_port)
{
    feed->bpf = calls_bpf__open();
    if (!feed->bpf)
        return false;
    feed->bpf->rodata->whole_namespace = whole_namespace;
    feed->bpf->rodata->served_port = served_port;
    survey_configure(feed->bpf, surveying);
    if (!maps_share(feed->bpf, feed->network->bpf) || calls_bpf__load(feed->bpf) < 0)
        return false;
    feed->ring = ring_buffer__new(bpf_map__fd(feed->bpf->maps.sightings), feed_take, feed, NULL);
    if (surveying)
        feed->answers = ring_buffer__new(bpf_map__fd(feed->bpf->maps.dns_answers), feed_take_answer,
                                         feed, NULL);
    return feed->ring && (feed->answers || !surveying);
}

/* The skeleton keeps the links, and destroys them. */
static bool feed_attach(Feed *feed, GError **error)
{
    g_autofree char *root = cgroup_root(error);
    if (!root)
        return false;
    auto_fd cgroup = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const struct bpf_object_skeleton *skeleton = feed->bpf->skeleton;
    for (int index = 0; index < skeleton->prog_cnt; index++) {
        const struct bpf_prog_skeleton *program = &skeleton->progs[index];
        if (!bpf_program__autoload(*program->prog))
            continue;
        *program->link = cgroup < 0 ? NULL : bpf_program__attach_cgroup(*program->prog, cgroup);
        if (!*program->link)
            return raise_errno(error, errno, "cannot attach the observer to the cgroup %s", root);
    }
    return true;
}

Feed *feed_new(Network *network, bool whole_namespace, bool surveying, uint16_t served_port,
               GError **error)
{
    g_autoptr(Feed) feed = g_new(Feed, 1);
    *feed = (Feed){network, .pending = g_array_new(false, false, sizeof(struct sighting)),
                   .told = g_array_new(false, false, sizeof(struct sighting))};
    if (!feed_load(feed, whole_namespace, surveying, served_port)) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "the kernel does not load the programs that watch calls (%s)",
                    g_strerror(errno));
        return NULL;
    }
    if (!feed_attach(feed, error))
        return NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->feeds_lock);
    if (!surveying)
        network->feeds = g_slist_prepend(network->feeds, feed);
    return g_steal_pointer(&feed);
}

void feed_aim(Feed *feed, unsigned rule_slot)
{
    feed->bpf->data->watched_slot = rule_slot;
}

static int sighting_compare(const void *one, const void *other)
{
    __u64 first = ((const struct sighting *)one)->at, second = ((const struct sighting *)other)->at;
    return (first > second) - (first < second);
}

GArray *feed_read(Feed *feed, Instant *until)
{
    GArray *pending = feed->pending;
    feed->taken = 0;
    if (ring_buffer__consume(feed->ring) < 0 && pending->len > 0)
        *until = MIN(*until, (Instant)g_array_index(pending, struct sighting, pending->len - 1).at);
    g_mutex_lock(&feed->network->feeds_lock);
    g_array_append_vals(pending, feed->told->data, feed->told->len);
    g_array_set_size(feed->told, 0);
    g_mutex_unlock(&feed->network->feeds_lock);

    g_array_sort(pending, sighting_compare);
    unsigned due = pending->len;
    while (due > 0 && (Instant)g_array_index(pending, struct sighting, due - 1).at > *until)
        due--;
    GArray *sightings = g_array_sized_new(false, false, sizeof(struct sighting), due);
    g_array_append_vals(sightings, pending->data, due);
    g_array_remove_range(pending, 0, due);
    return sightings;
}

struct burst_totals feed_totals(Feed *feed)
{
    int processors = MAX(libbpf_num_possible_cpus(), 1);
    g_autofree struct burst_totals *each = g_new0(struct burst_totals, processors);
    bpf_map_lookup_elem(bpf_map__fd(feed->bpf->maps.totals), &(uint32_t){0}, each);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->network->feeds_lock);
    struct burst_totals sum = {.lost = feed->untold};
    for (int index = 0; index < processors; index++) {
        sum.served += each[index].served;
        sum.other += each[index].other;
        sum.lost += each[index].lost;
        sum.lost_answers += each[index].lost_answers;
    }
    return sum;
}

void feed_set_ephemeral(Feed *feed, unsigned port)
{
    feed->bpf->data->first_ephemeral = port;
}

void feed_read_answers(Feed *feed, AnswerVisitor visit, void *context)
{
    feed->visit_answer = visit;
    feed->context = context;
    feed->taken = 0;
    ring_buffer__consume(feed->answers);
}

static struct tally feed_read_tally(Feed *feed, uint32_t slot)
{
    int processors = MAX(libbpf_num_possible_cpus(), 1);
    g_autofree struct tally *each = g_new0(struct tally, processors);
    bpf_map_lookup_elem(bpf_map__fd(feed->bpf->maps.tallies), &slot, each);
    struct tally sum = {0};
    for (int index = 0; index < processors; index++)
        tally_add(&sum, &each[index]);
    return sum;
}

GArray *feed_read_contacts(Feed *feed)
{
    int map = bpf_map__fd(feed->bpf->maps.contacts);
    GArray *contacts = g_array_new(false, false, sizeof(Contact));
    Contact one = {.tally = feed_read_tally(feed, 0)};
    g_array_append_val(contacts, one);
    for (const void *last = NULL; bpf_map_get_next_key(map, last, &one.contact) == 0 &&
                                  bpf_map_lookup_elem(map, &one.contact, &one.enrolment) == 0;
         last = &one.contact) {
        one.tally = feed_read_tally(feed, (uint32_t)one.enrolment.slot);
        g_array_append_val(contacts, one);
    }
    return contacts;
}

void feeds_tell(Network *network, struct sighting sighting)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->feeds_lock);
    for (GSList *link = network->feeds; link; link = link->next) {
        Feed *feed = link->data;
        sighting.at = (__u64)clock_now();
        if (feed->told->len < SIGHTINGS_AT_ONCE)
            g_array_append_val(feed->told, sighting);
        else
            feed->untold++;
    }
}
