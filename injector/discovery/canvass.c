#include "injector/discovery/canvass.h"

#include "common/text.h"
#include "injector/discovery/findings.h"
#include "injector/targets/hostnames.h"

#define MAX_TIMINGS (1 << 20)
#define MAX_DIALOGUES (1 << 16)
#define MAX_PROCESS_NAMES 100

/* Enough to empty the kernel's ring. */
#define READS_AT_ONCE 5

/* A connection that is not made by then has lost its first SYN. */
#define DIALLING_PATIENCE SECOND

struct Canvass {
    Feed *feed;
    Instant began;
    Estate *before;
    Dialogues *dialogues;
    Directory *resolved;
    json_t *names; /* of processes, as keys */
    unsigned timings;
    uint64_t lost;
    bool gapped;
    Usage usages[MAX_CONTACTS];
};

static void canvass_time(Canvass *canvass, uint32_t contact, Duration latency, uint32_t weight)
{
    if (canvass->timings == MAX_TIMINGS)
        return;
    canvass->timings++;
    usage_time(&canvass->usages[contact], latency, weight);
}

static void canvass_take_call(void *context, const CallSample *call)
{
    Canvass *canvass = context;
    usage_count(&canvass->usages[call->contact], call);
    if (call->ending == CALL_ANSWERED)
        canvass_time(canvass, call->contact, call->length, call->weight);
}

static void canvass_take_answer(void *canvass, const struct dns_answer *answer)
{
    directory_take_answer(((Canvass *)canvass)->resolved, answer->bytes, answer->length,
                          (Instant)answer->at);
}

Canvass *canvass_new(Feed *feed, const Selection *selection, GError **error)
{
    Estate *before = estate_take(selection, error);
    if (!before)
        return NULL;
    feed_set_ephemeral(feed, before->first_ephemeral);
    Canvass *canvass = g_new0(Canvass, 1);
    canvass->feed = feed;
    canvass->began = clock_now();
    canvass->before = before;
    canvass->dialogues = dialogues_new_heard(canvass_take_call, canvass);
    canvass->resolved = directory_new();
    canvass->names = json_object();
    return canvass;
}

void canvass_free(Canvass *canvass)
{
    estate_free(canvass->before);
    dialogues_free(canvass->dialogues);
    directory_free(canvass->resolved);
    json_decref(canvass->names);
    for (size_t slot = 0; slot < MAX_CONTACTS; slot++)
        usage_clear(&canvass->usages[slot]);
    g_free(canvass);
}

/* Returns whether it has read all up to `now`. */
static bool canvass_read(Canvass *canvass, Instant now)
{
    Instant until = now;
    g_autoptr(GArray) sightings = feed_read(canvass->feed, &until);
    ARRAY_FOREACH (const struct sighting, sighting, sightings)
        if (sighting->kind == SIGHTING_ECHOED)
            canvass_time(canvass, sighting->contact, (Duration)(sighting->at - sighting->asked_at),
                         sighting->weight);
        else
            dialogues_take(canvass->dialogues, sighting);
    return until == now;
}

void canvass_follow(Canvass *canvass, const Selection *selection)
{
    Instant now = clock_now() - SETTLING;
    for (int reads = 1; !canvass_read(canvass, now) && reads < READS_AT_ONCE;)
        reads++;
    uint64_t lost = feed_totals(canvass->feed).lost;
    if (lost != canvass->lost || dialogues_count(canvass->dialogues) > MAX_DIALOGUES) {
        dialogues_forget(canvass->dialogues, now);
        canvass->gapped = true;
    }
    canvass->lost = lost;
    feed_read_answers(canvass->feed, canvass_take_answer, canvass);

    ARRAY_FOREACH (const Process, process, selection->processes)
        if (!process_is_spared(process) && json_object_size(canvass->names) < MAX_PROCESS_NAMES) {
            g_autofree char *name = text_printable(process->name, -1);
            json_object_set_new(canvass->names, name, json_null());
        }
}

static void open_call_count(void *usages, const CallSample *call)
{
    CallSample so_far = *call;
    if (call->length < DIALLING_PATIENCE)
        so_far.ending = CALL_EMPTY;
    usage_count((Usage *)usages + call->contact, &so_far);
}

/* The names of the first loopback address are the host's own, and say nothing of a peer. */
static void host_note(void *directory, const char *name, const struct in6_addr *address)
{
    bool own = IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr32[3] == htonl(INADDR_LOOPBACK)
                                             : IN6_IS_ADDR_LOOPBACK(address);
    if (!own)
        directory_add(directory, name, address, NEVER);
}

static json_t *canvass_list_notes(Canvass *canvass, const Evidence *evidence, const Target *target,
                                  const Selection *selection)
{
    const struct tally *unlisted = &g_array_index(evidence->contacts, Contact, 0).tally;
    uint64_t slept = 0;
    ARRAY_FOREACH (const Contact, known, evidence->contacts)
        slept += known->tally.slept;
    const struct {
        bool applies;
        const char *text;
    } notes[] = {
        {selection->empty != NULL, "The target had gone by the end of the watch."},
        {unlisted->turns || unlisted->connections || evidence->before->crowded ||
             evidence->after->crowded,
         "The target has more than " G_STRINGIFY(
             MAX_CONTACTS) " peers and ports, and the rest were not recorded."},
        {canvass->gapped, "Calls came faster than they could be read, so some are not counted."},
        {slept > 0, "The rates of the busiest connections are estimated from TCP's counters."},
        {canvass->timings == MAX_TIMINGS, "Latencies are those of the earlier part of the watch."},
        {feed_totals(canvass->feed).lost_answers || directory_is_full(canvass->resolved),
         "There were too many DNS answers to keep, so some names may be missing."},
        {dialogues_overlaps(canvass->dialogues) > 0,
         "The target sends to some peer without waiting for answers, so that peer's calls and "
         "latency are rough."},
        {evidence->before->unix_connections || evidence->after->unix_connections,
         "The target has Unix sockets connected, to itself or to others. Their peers are not "
         "listed."},
        {target->pids || target->args || target->listens,
         "A process that lived for less than 100 ms may have been missed."},
    };
    json_t *list = json_array();
    for (size_t index = 0; index < G_N_ELEMENTS(notes); index++)
        if (notes[index].applies)
            json_array_append_new(list, json_string(notes[index].text));
    return list;
}

static json_t *canvass_list_names(const Canvass *canvass)
{
    json_t *list = json_array();
    for (void *at = json_object_iter(canvass->names); at;
         at = json_object_iter_next(canvass->names, at))
        json_array_append_new(list, json_string(json_object_iter_key(at)));
    return list;
}

json_t *canvass_report(Canvass *canvass, const Target *target, const Selection *selection,
                       GError **error)
{
    g_usleep(SETTLING / MICROSECOND);
    Instant now = clock_now();
    canvass_follow(canvass, selection);
    g_autoptr(GArray) contacts = feed_read_contacts(canvass->feed);
    g_autofree Usage *open = g_new0(Usage, MAX_CONTACTS);
    json_decref(dialogues_report(canvass->dialogues, now));
    dialogues_visit_open(canvass->dialogues, now, open_call_count, open);
    g_autoptr(Estate) after = estate_take(selection, error);
    if (!after)
        return NULL;
    g_autoptr(Directory) hosts = directory_new();
    hostnames_visit_hosts(selection, host_note, hosts);

    Evidence evidence = {(double)(now - canvass->began) / SECOND,
                         contacts,
                         canvass->usages,
                         open,
                         canvass->before,
                         after,
                         canvass->resolved,
                         hosts};
    g_autofree char *described = target_describe(target);
    json_t *notes = canvass_list_notes(canvass, &evidence, target, selection);
    json_t *dependencies = findings_list_dependencies(&evidence, notes);
    return json_pack("{ss sf so so so sb so}", "target", described, "seconds", evidence.seconds,
                     "processes", canvass_list_names(canvass), "listens",
                     findings_list_listens(&evidence), "dependencies", dependencies, "netns",
                     canvass->before->abroad || after->abroad, "notes", notes);
}
