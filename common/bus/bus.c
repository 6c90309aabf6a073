#include "common/bus/bus.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "common/thread.h"

#define OUTBOX_BYTES ((size_t)64 * 1024 * 1024)
#define BATCH_TIME (2 * MILLISECOND)
#define FIRST_PAUSE (50 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
#define AWAIT_TIME (10 * SECOND)
#define LEAVE_TIME SECOND
#define SUBSCRIBE_MILLISECONDS 2000
#define LAST_FLUSH_MILLISECONDS 500

/* Counted by reference: its owner, its thread and each of libnats' callbacks hold one. */
struct Bus {
    Membership membership;
    char *subject;
    int bell;

    /* The loop's alone. */
    BusHandlers handlers;
    void *context;
    Event *bell_rung;

    GMutex lock; /* for the rest. Never held over a call of libnats */
    GCond changed;
    natsConnection **connection; /* counted by reference; NULL while there is none */
    GError *trouble;             /* why there is none, once that is known */
    char *news;                  /* that the loop has yet to hear */
    Inbox *inbox;
    GQueue outbox; /* Letter */
    size_t outbox_weight;
    unsigned closings; /* how many connections libnats has reported closed */
    bool leaving, left;
};

#define BUS_LOCK(bus)                                                                              \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(bus)->lock)

static void bus_clear(void *data)
{
    Bus *bus = data;
    Membership *membership = &bus->membership;
    ARRAY_FOREACH (char *, url, membership->servers)
        g_free(*url);
    g_array_unref(membership->servers);
    g_free(membership->host);
    g_free(membership->authority);
    g_free(membership->certificate);
    g_free(membership->key);
    g_free(bus->subject);
    g_free(bus->news);
    g_clear_error(&bus->trouble);
    inbox_free(bus->inbox);
    g_queue_clear_full(&bus->outbox, (GDestroyNotify)letter_free);
    g_mutex_clear(&bus->lock);
    g_cond_clear(&bus->changed);
    close(bus->bell);
}

static void bus_release(void *bus)
{
    g_atomic_rc_box_release_full(bus, bus_clear);
}

/* With the lock held. False once the deadline has passed. */
static bool bus_wait(Bus *bus, Instant deadline)
{
    return g_cond_wait_until(&bus->changed, &bus->lock, deadline / MICROSECOND);
}

/* libnats' threads */

static void on_message(natsConnection *connection G_GNUC_UNUSED,
                       natsSubscription *subscription G_GNUC_UNUSED, natsMsg *message, void *data)
{
    Bus *bus = data;
    g_autoptr(natsMsg) owned = message;
    Letter *letter =
        letter_new(natsMsg_GetSubject(owned), NULL,
                   natsMsg_IsNoResponders(owned)
                       ? NULL
                       : g_bytes_new(natsMsg_GetData(owned), natsMsg_GetDataLength(owned)));
    BUS_LOCK(bus);
    if (inbox_is_empty(bus->inbox))
        eventfd_write(bus->bell, 1);
    inbox_put(bus->inbox, letter);
}

static void on_closed(natsConnection *connection G_GNUC_UNUSED, void *data)
{
    Bus *bus = data;
    g_mutex_lock(&bus->lock);
    bus->closings++;
    g_cond_broadcast(&bus->changed);
    g_mutex_unlock(&bus->lock);
    bus_release(bus);
}

/* The bus's thread */

static void connection_clear(void *connection)
{
    natsConnection_Destroy(*(natsConnection **)connection);
}

void bus_give_back(natsConnection **connection)
{
    if (connection)
        g_atomic_rc_box_release_full(connection, connection_clear);
}

/* With the lock held. */
static void bus_announce(Bus *bus, char *news)
{
    g_free(bus->news);
    bus->news = news;
    eventfd_write(bus->bell, 1);
    g_cond_broadcast(&bus->changed);
}

static void bus_note_trouble(Bus *bus, const GError *error)
{
    BUS_LOCK(bus);
    bus->connection = NULL;
    if (bus->trouble && g_str_equal(bus->trouble->message, error->message))
        return;
    g_clear_error(&bus->trouble);
    bus->trouble = g_error_copy(error);
    bus_announce(bus, g_strdup_printf("out of the fleet, and trying again: %s", error->message));
}

static void bus_note_connection(Bus *bus, natsConnection **connection, const char *url)
{
    BUS_LOCK(bus);
    bus->connection = connection;
    g_clear_error(&bus->trouble);
    bus_announce(bus, g_strdup_printf("joined the fleet at %s", url));
}

static bool bus_subscribe(Bus *bus, natsConnection *connection, natsSubscription **subscription,
                          GError **error)
{
    /* A queue group of one hears all that a plain subscriber would. But once nats-server 2.9.10 has
     * dropped a revoked client, it never again tells its cluster of that client's plain subject. */
    g_autofree char *group = g_uuid_string_random();
    natsStatus status = natsConnection_QueueSubscribe(subscription, connection, bus->subject, group,
                                                      on_message, bus);
    if (status == NATS_OK)
        status = natsSubscription_SetOnCompleteCB(*subscription, bus_release,
                                                  g_atomic_rc_box_acquire(bus));
    if (status == NATS_OK)
        status = natsConnection_FlushTimeout(connection, SUBSCRIBE_MILLISECONDS);
    if (status != NATS_OK)
        return raise_error(error, ERROR_FAILED, "cannot subscribe: %s", natsStatus_GetText(status));
    const char *text = NULL;
    return natsConnection_GetLastError(connection, &text) != NATS_NOT_PERMITTED ||
           raise_error(error, ERROR_REFUSED, "the credentials are not good for %s", bus->subject);
}

/* NULL when a connection has closed, or when all is sent and the bus is leaving. */
static Letter *bus_next_letter(Bus *bus, unsigned closings, bool *last)
{
    BUS_LOCK(bus);
    while (bus->outbox.length == 0 && !bus->leaving && bus->closings == closings)
        g_cond_wait(&bus->changed, &bus->lock);
    Letter *letter = bus->closings == closings ? g_queue_pop_head(&bus->outbox) : NULL;
    bus->outbox_weight -= letter ? letter_weight(letter) : 0;
    *last = bus->outbox.length == 0;
    return letter;
}

static void letter_publish(const Letter *letter, natsConnection *connection)
{
    size_t size = 0;
    const void *data = g_bytes_get_data(letter->data, &size);
    if (letter->reply)
        natsConnection_PublishRequest(connection, letter->subject, letter->reply, data, (int)size);
    else
        natsConnection_Publish(connection, letter->subject, data, (int)size);
}

/* False when the connection is closed, or the bus is leaving. */
static bool bus_write(Bus *bus, natsConnection *connection)
{
    g_mutex_lock(&bus->lock);
    unsigned closings = bus->closings;
    g_mutex_unlock(&bus->lock);
    if (natsConnection_IsClosed(connection))
        return false;
    bool last = false;
    for (Letter *letter; (letter = bus_next_letter(bus, closings, &last));) {
        letter_publish(letter, connection);
        letter_free(letter);
        /* libnats' flusher would wait first. This writes now, and hardly waits for the answer. */
        if (last && natsConnection_Buffered(connection) > 0)
            natsConnection_FlushTimeout(connection, 1);
    }
    BUS_LOCK(bus);
    return !bus->leaving || bus->closings != closings;
}

/* Returns when the connection has ended, or false if there was none. */
static bool bus_visit(Bus *bus, const char *url, GError **error)
{
    natsConnection *connection =
        dial_server(&bus->membership, url, on_closed, g_atomic_rc_box_acquire(bus), error);
    if (!connection) {
        bus_release(bus);
        return false;
    }
    natsConnection **shared = g_atomic_rc_box_dup(sizeof(void *), &connection);
    natsSubscription *subscription = NULL;
    bool subscribed = bus_subscribe(bus, connection, &subscription, error);
    if (subscribed) {
        bus_note_connection(bus, shared, url);
        /* The closing that ends a turn may be that of an earlier connection. */
        while (bus_write(bus, connection))
            continue;
        /* libnats closes with a reset, which would discard what the server has not read. */
        natsConnection_FlushTimeout(connection, LAST_FLUSH_MILLISECONDS);
        g_autoptr(GError) loss = g_error_new(SQUALL_ERROR, ERROR_FAILED, "lost %s", url);
        bus_note_trouble(bus, loss);
    }
    natsConnection_Close(connection);
    natsSubscription_Destroy(subscription);
    bus_give_back(shared);
    return subscribed;
}

/* False, at once, if the bus is leaving. */
static bool bus_rest(Bus *bus, Duration pause)
{
    Instant deadline = clock_now() + pause;
    BUS_LOCK(bus);
    while (!bus->leaving && pause > 0 && bus_wait(bus, deadline))
        continue;
    return !bus->leaving;
}

/* Tries each server until one has served. Of the reasons why none did, a refusal says most. */
static void bus_go_round(Bus *bus)
{
    g_autoptr(GError) reason = NULL;
    ARRAY_FOREACH (char *, url, bus->membership.servers) {
        g_autoptr(GError) error = NULL;
        if (!bus_rest(bus, 0) || bus_visit(bus, *url, &error))
            return;
        if (!reason || error_code(reason) != ERROR_REFUSED) {
            g_clear_error(&reason);
            reason = g_steal_pointer(&error);
        }
    }
    if (reason)
        bus_note_trouble(bus, reason);
}

/* Every thread of libnats descends from this one. They inherit its name, by which faults spare
 * their sockets, and its mask, which leaves the process's signals to the loop. */
static void *bus_run(void *data)
{
    Bus *bus = data;
    /* With no spinning for locks. If it fails, so does each attempt to connect. */
    nats_Open(0);
    for (Duration pause = 0; bus_rest(bus, (Duration)((double)pause * g_random_double()));) {
        Instant began = clock_now();
        bus_go_round(bus);
        pause = clock_now() - began > AWAIT_TIME ? 0 : CLAMP(2 * pause, FIRST_PAUSE, LONGEST_PAUSE);
    }
    nats_ReleaseThreadMemory();
    g_mutex_lock(&bus->lock);
    bus->left = true;
    g_cond_broadcast(&bus->changed);
    g_mutex_unlock(&bus->lock);
    bus_release(bus);
    return NULL;
}

/* The loop */

static Letter *bus_take(Bus *bus)
{
    BUS_LOCK(bus);
    return inbox_take(bus->inbox);
}

/* A batch is short, so that timers get their turn under a flood. */
static void on_bell(evutil_socket_t bell, short what G_GNUC_UNUSED, void *data)
{
    Bus *bus = data;
    eventfd_t rings;
    eventfd_read(bell, &rings);
    g_mutex_lock(&bus->lock);
    g_autofree char *news = g_steal_pointer(&bus->news);
    g_mutex_unlock(&bus->lock);
    if (news && bus->handlers.on_news)
        bus->handlers.on_news(bus->context, news);
    for (Instant end = clock_now() + BATCH_TIME; clock_now() < end;) {
        g_autoptr(Letter) letter = bus_take(bus);
        if (!letter)
            return;
        bus->handlers.on_letter(bus->context, letter);
    }
    eventfd_write(bell, 1);
}

void bus_pump(Bus *bus, Instant deadline)
{
    struct pollfd bell = {.fd = bus->bell, .events = POLLIN};
    Duration left = deadline - clock_now();
    if (left > 0 && poll(&bell, 1, (int)(left / MILLISECOND) + 1) > 0)
        on_bell(bus->bell, EV_READ, bus);
}

/* Each member starts at another server, which spreads the load. */
static Membership membership_copy_rotated(const Membership *membership)
{
    const GArray *given = membership->servers;
    GArray *servers = g_array_new(FALSE, FALSE, sizeof(char *));
    for (unsigned i = 0, first = g_random_int() / 2; i < given->len; i++) {
        char *url = g_strdup(g_array_index(given, char *, (first + i) % given->len));
        g_array_append_val(servers, url);
    }
    return (Membership){
        .host = g_strdup(membership->host),
        .servers = servers,
        .authority = g_strdup(membership->authority),
        .certificate = g_strdup(membership->certificate),
        .key = g_strdup(membership->key),
    };
}

Bus *bus_new(Loop *loop, const Membership *membership, const char *subject,
             const BusHandlers *handlers, void *context, GError **error)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0) {
        error_set_errno(error, errno, "cannot create an eventfd");
        return NULL;
    }
    Bus *bus = g_atomic_rc_box_new(Bus);
    *bus = (Bus){
        .membership = membership_copy_rotated(membership),
        .subject = g_strdup(subject),
        .bell = bell,
        .handlers = *handlers,
        .context = context,
        .inbox = inbox_new(),
    };
    g_mutex_init(&bus->lock);
    g_cond_init(&bus->changed);
    thread_start_detached(bus_run, g_atomic_rc_box_acquire(bus));
    bus->bell_rung = event_new(loop, bell, EV_READ | EV_PERSIST, on_bell, bus);
    event_add(bus->bell_rung, NULL);
    return bus;
}

void bus_free(Bus *bus)
{
    if (!bus)
        return;
    event_free(bus->bell_rung);
    g_mutex_lock(&bus->lock);
    bus->leaving = true;
    g_cond_broadcast(&bus->changed);
    for (Instant deadline = clock_now() + LEAVE_TIME; !bus->left && bus_wait(bus, deadline);)
        continue;
    g_mutex_unlock(&bus->lock);
    bus_release(bus);
}

GError *bus_trouble(Bus *bus)
{
    BUS_LOCK(bus);
    if (bus->connection)
        return NULL;
    return bus->trouble ? g_error_copy(bus->trouble)
                        : g_error_new(SQUALL_ERROR, ERROR_FAILED, "no server has answered");
}

bool bus_await(Bus *bus, GError **error)
{
    Instant deadline = clock_now() + AWAIT_TIME;
    g_mutex_lock(&bus->lock);
    while (!bus->connection && !bus->trouble && bus_wait(bus, deadline))
        continue;
    g_mutex_unlock(&bus->lock);
    GError *trouble = bus_trouble(bus);
    if (trouble)
        g_propagate_error(error, trouble);
    return !trouble;
}

void bus_send(Bus *bus, Letter *letter)
{
    BUS_LOCK(bus);
    if (bus->outbox_weight >= OUTBOX_BYTES) {
        letter_free(letter);
        return;
    }
    bus->outbox_weight += letter_weight(letter);
    g_queue_push_tail(&bus->outbox, letter);
    if (bus->outbox.length == 1)
        g_cond_broadcast(&bus->changed);
}

natsConnection **bus_borrow(Bus *bus)
{
    BUS_LOCK(bus);
    return bus->connection ? g_atomic_rc_box_acquire(bus->connection) : NULL;
}
