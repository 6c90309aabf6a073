#include "injector/intercept/dns/intake.h"

#include "injector/intercept/attempt.h"
#include "injector/intercept/dns/message.h"

/* How long a server has to answer, which is longer than resolvers wait. */
#define ANSWER_PATIENCE (10 * SECOND)

/* So that a flood of queries cannot keep the thread from all else. */
#define QUERIES_AT_ONCE 128

struct Intake {
    Interceptor *interceptor;
    struct ring_buffer *ring;
    Event *ready;
    unsigned taken;
};

typedef struct {
    Origin origin;
    Attempt attempt;
    struct endpoints wire;
    uint32_t ifindex;
    Question question;
    int fd;
    Event *answer; /* once the server has been asked */
    Instant asked;
    size_t length;
    char payload[];
} Datagram;

static void datagram_end(Datagram *datagram, Outcome outcome)
{
    attempt_report(&datagram->attempt, outcome);
    attempt_clear(&datagram->attempt);
    g_clear_pointer(&datagram->answer, event_free);
    fd_clear(&datagram->fd);
    origin_leave(&datagram->origin);
    g_free(datagram);
}

/* With the addresses that the query had on the wire, so that any NAT is undone as it would be. */
static void datagram_answer(Datagram *datagram, const char *response, size_t length)
{
    outpost_forge(datagram->origin.outpost, end_peer(&datagram->wire), end_local(&datagram->wire),
                  datagram->ifindex, response, length);
    datagram_end(datagram, OUTCOME_ANSWERED);
}

static void on_answer(evutil_socket_t fd, short what, void *context)
{
    Datagram *datagram = context;
    char *buffer = datagram->origin.interceptor->buffer;
    ssize_t length = what & EV_READ ? recv(fd, buffer, READ_SIZE, 0) : -1;
    if (length >= 0)
        datagram_answer(datagram, buffer, (size_t)length);
    else if (what & EV_READ && errno == ECONNREFUSED)
        outpost_forge_refusal(datagram->origin.outpost, end_peer(&datagram->wire),
                              end_local(&datagram->wire), datagram->ifindex);
    if (length < 0)
        datagram_end(datagram, OUTCOME_SERVER_GAVE_UP);
}

/* A server, a firewall or a route may go by the query's source. An address that cannot be bound, as
 * one that NAT gave it, leaves the choice to the kernel. */
static void datagram_bind(const Datagram *datagram)
{
    struct end source = end_local(&datagram->origin.arrival.inquiry.ends);
    source.port = 0;
    SocketAddress address = end_to_address(&source, datagram->ifindex);
    (void)bind(datagram->fd, &address.any, sizeof address);
}

static void datagram_relay(Datagram *datagram)
{
    const Origin *origin = &datagram->origin;
    struct end server = end_peer(&origin->arrival.inquiry.ends);
    struct owner owner = origin_deputy(origin, ROLE_ASKING);
    SocketAddress address = end_to_address(&server, datagram->ifindex);
    datagram->fd = outpost_socket(origin->outpost, address.any.sa_family, SOCK_DGRAM, &owner);
    if (datagram->fd >= 0)
        datagram_bind(datagram);
    if (datagram->fd < 0 || connect(datagram->fd, &address.any, sizeof address) < 0 ||
        send(datagram->fd, datagram->payload, datagram->length, 0) < 0) {
        datagram_end(datagram, OUTCOME_SERVER_GAVE_UP);
        return;
    }
    datagram->asked = clock_now();
    datagram->answer =
        event_new(origin->interceptor->loop, datagram->fd, EV_READ, on_answer, datagram);
    event_add(datagram->answer, &(struct timeval){.tv_sec = ANSWER_PATIENCE / SECOND});
}

static void datagram_advance(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short what,
                             void *context)
{
    Datagram *datagram = context;
    if (attempt_holds(&datagram->attempt, BLOW_HOLD_REQUEST))
        return;
    const Blow *answer = attempt_strike(&datagram->attempt, BLOW_ANSWER);
    if (!answer) {
        datagram_relay(datagram);
    } else if (answer->code == DNS_SILENCE) {
        datagram_end(datagram, OUTCOME_CLIENT_GAVE_UP);
    } else {
        Slice message = {datagram->payload, datagram->length};
        Failure failure = question_fail(&datagram->question, message, answer->code);
        datagram_answer(datagram, failure.bytes, failure.length);
    }
}

/* A resolver asks again, so a server that is silent is not waited for until the deadline. */
static bool datagram_is_spent(const Origin *origin, Instant now)
{
    const Datagram *datagram = (const Datagram *)origin;
    return datagram->answer && now >= datagram->asked + SECOND;
}

static bool datagram_is_opaque(G_GNUC_UNUSED const Origin *origin)
{
    return false;
}

static void datagram_close(Origin *origin, bool cut)
{
    datagram_end((Datagram *)origin, cut ? OUTCOME_CUT : OUTCOME_SERVER_GAVE_UP);
}

static const OriginMethods methods = {NULL, datagram_is_spent, datagram_is_opaque, datagram_close};

static int on_taken(void *context, void *record, G_GNUC_UNUSED size_t size)
{
    Intake *intake = context;
    const struct taken_datagram *taken = record;
    Outpost *outpost =
        g_hash_table_lookup(intake->interceptor->outposts, &taken->arrival.inquiry.netns);
    if (!outpost)
        return 0;
    Datagram *datagram = g_malloc(sizeof *datagram + taken->length);
    *datagram = (Datagram){
        .wire = taken->wire, .ifindex = taken->ifindex, .fd = -1, .length = taken->length};
    memcpy(datagram->payload, taken->payload, taken->length);
    origin_enter(&datagram->origin, &methods, intake->interceptor, outpost, &taken->arrival);
    if (question_read((Slice){datagram->payload, datagram->length}, &datagram->question)) {
        Call call = question_to_call(&datagram->question);
        attempt_begin(&datagram->attempt, &datagram->origin, &call, datagram_advance, datagram);
    }
    datagram_advance(-1, 0, datagram);
    return ++intake->taken < QUERIES_AT_ONCE ? 0 : -EAGAIN;
}

static void on_ready(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short what, void *intake)
{
    intake_read(intake);
}

void intake_read(Intake *intake)
{
    intake->taken = 0;
    ring_buffer__consume(intake->ring);
}

Intake *intake_new(Interceptor *interceptor, GError **error)
{
    g_autofree Intake *intake = g_new0(Intake, 1);
    int map = bpf_map__fd(interceptor->network->bpf->maps.datagrams);
    intake->interceptor = interceptor;
    intake->ring = ring_buffer__new(map, on_taken, intake, NULL);
    if (!intake->ring) {
        error_set_errno(error, errno, "cannot map the interceptor's ring buffer");
        return NULL;
    }
    intake->ready = event_new(interceptor->loop, map, EV_READ | EV_PERSIST, on_ready, intake);
    event_add(intake->ready, NULL);
    return g_steal_pointer(&intake);
}

void intake_free(Intake *intake)
{
    event_free(intake->ready);
    ring_buffer__free(intake->ring);
    g_free(intake);
}
