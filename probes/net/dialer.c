#include "probes/net/dialer.h"

typedef struct {
    Loop *loop;
    Dialogue dialogue;
    GHashTable *lookups; /* the set of calls that are waiting for an address */
} Dialer;

struct Call {
    Dialer *dialer;
    Request *request; /* NULL once it is cancelled, and only its look-up is still awaited */
    int fd, type;
    Event *event;
    Addresses addresses;
    unsigned tried;
    int failure;          /* the errno of the last address that the service can be blamed for */
    const char *obstacle; /* what kept Squall from trying an address */
    GString *message, *reply;
    size_t sent;
};

static void call_hang_up(Call *call)
{
    g_clear_pointer(&call->event, event_free);
    fd_clear(&call->fd);
}

static void call_free(Call *call)
{
    call_hang_up(call);
    g_hash_table_remove(call->dialer->lookups, call);
    g_string_free(call->message, true);
    g_string_free(call->reply, true);
    g_free(call);
}

static void call_end(Call *call, SampleOutcome outcome, const char *detail)
{
    request_finish(call->request, outcome, detail);
    call_free(call);
}

bool call_finish(Call *call, SampleOutcome outcome, const char *detail)
{
    request_note_reply(call->request);
    call_end(call, outcome, detail);
    return true;
}

static void call_fail(Call *call, int number)
{
    g_autofree char *detail = g_ascii_strdown(
        number == ECONNRESET || number == EPIPE ? "connection reset" : g_strerror(number), -1);
    call_end(call, SAMPLE_FAILED, detail);
}

static void call_await(Call *call, short events, event_callback_fn callback)
{
    g_clear_pointer(&call->event, event_free);
    call->event = event_new(call->dialer->loop, call->fd, events, callback, call);
    event_add(call->event, NULL);
}

static void call_on_readable(evutil_socket_t fd, G_GNUC_UNUSED short events, void *data)
{
    Call *call = data;
    const Dialogue *dialogue = &call->dialer->dialogue;
    size_t before = call_is_stream(call) ? call->reply->len : 0;
    g_string_set_size(call->reply, dialogue->reply_limit);
    ssize_t count = recv(fd, call->reply->str + before, dialogue->reply_limit - before, 0);
    int number = count < 0 ? errno : 0;
    g_string_truncate(call->reply, before + (size_t)MAX(count, 0));
    if (number == EAGAIN ||
        (count > 0 && dialogue->judge(dialogue->context, call, call->message, call->reply)))
        return;
    if (call_is_stream(call) && call->reply->len > 0 &&
        (count <= 0 || call->reply->len == dialogue->reply_limit))
        call_finish(call, SAMPLE_FAILED, "unexpected reply");
    else if (number)
        call_fail(call, number);
    else if (call_is_stream(call) && count == 0)
        call_end(call, SAMPLE_FAILED, "connection closed");
}

static void call_on_writable(evutil_socket_t fd, G_GNUC_UNUSED short events, void *data)
{
    Call *call = data;
    size_t left = call->message->len - call->sent;
    ssize_t count = left ? send(fd, call->message->str + call->sent, left, MSG_NOSIGNAL) : 0;
    call->sent += (size_t)MAX(count, 0);
    if (count < 0 && errno != EAGAIN)
        call_fail(call, errno);
    else if (call->sent < call->message->len)
        call_await(call, EV_WRITE, call_on_writable);
    else if (call->dialer->dialogue.judge)
        call_await(call, EV_READ | EV_PERSIST, call_on_readable);
    else
        call_finish(call, SAMPLE_OK, NULL);
}

static void call_dial(Call *call);

static void call_on_connected(evutil_socket_t fd, short events, void *data)
{
    Call *call = data;
    socklen_t size = sizeof call->failure;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &call->failure, &size);
    if (call->failure)
        call_dial(call);
    else
        call_on_writable(fd, events, call);
}

static bool call_connect(Call *call, const Address *address)
{
    call_hang_up(call);
    const char *obstacle = NULL;
    call->fd = request_socket(call->request, address->any.sa_family, call->type | SOCK_NONBLOCK,
                              &obstacle);
    if (obstacle)
        call->obstacle = obstacle;
    if (call->fd < 0)
        return false;
    if (connect(call->fd, &address->any, sizeof *address) == 0 || errno == EINPROGRESS)
        return true;
    if (errno != EADDRNOTAVAIL && errno != EAGAIN)
        call->failure = errno;
    return false;
}

/* Goes on to the next address, or ends the call if none is left. */
static void call_dial(Call *call)
{
    while (call->tried < call->addresses.count) {
        if (call_connect(call, &call->addresses.items[call->tried++])) {
            call_await(call, EV_WRITE, call_on_connected);
            return;
        }
    }
    if (call->obstacle || call->addresses.starved)
        call_end(call, SAMPLE_MISSING, call->obstacle ?: OBSTACLE_DESCRIPTORS);
    else if (call->addresses.count == 0)
        call_end(call, SAMPLE_FAILED, "name not resolved");
    else if (call->failure)
        call_fail(call, call->failure);
    else
        call_end(call, SAMPLE_MISSING, OBSTACLE_PORTS);
}

bool call_is_stream(const Call *call)
{
    return call->type == SOCK_STREAM;
}

bool call_redial_stream(Call *call)
{
    /* As DNS frames a message on a stream. */
    uint16_t length = htons((uint16_t)call->message->len);
    g_string_prepend_len(call->message, (const char *)&length, sizeof length);
    g_string_truncate(call->reply, 0);
    call->type = SOCK_STREAM;
    call->sent = 0;
    call->tried--;
    call_dial(call);
    return true;
}

static void call_on_addresses(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short events,
                              void *data)
{
    Call *call = data;
    if (g_hash_table_remove(call->dialer->lookups, call))
        lookup_read(call->fd, &call->addresses);
    if (call->request)
        call_dial(call);
    else
        call_free(call);
}

void *dialer_begin(void *state, Request *request, const char **obstacle)
{
    Dialer *dialer = state;
    const Dialogue *dialogue = &dialer->dialogue;
    bool crowded = g_hash_table_size(dialer->lookups) >= PROBE_MAX_LOOKUPS;
    int lookup = dialogue->peer->host && !crowded ? lookup_start(dialogue->peer) : -1;
    if (dialogue->peer->host && lookup < 0) {
        *obstacle = crowded ? OBSTACLE_LOOKUPS : "Squall cannot start a name look-up";
        return NULL;
    }
    Call *call = g_new(Call, 1);
    *call = (Call){dialer,
                   request,
                   lookup,
                   dialogue->type,
                   .message = g_string_new(NULL),
                   .reply = g_string_new(NULL)};
    dialogue->compose(dialogue->context, call->message);
    call_await(call, lookup >= 0 ? EV_READ : 0, call_on_addresses);
    if (lookup >= 0) {
        g_hash_table_add(dialer->lookups, call);
    } else {
        peer_resolve(dialogue->peer, &call->addresses);
        event_active(call->event, EV_READ, 0);
    }
    return call;
}

/* A call stays for as long as its look-up, so that the threads can be counted. */
void dialer_cancel(void *state, void *work)
{
    Call *call = work;
    if (call_is_stream(call) && call->reply->len > 0)
        request_note_reply(call->request);
    call->request = NULL;
    if (!g_hash_table_contains(((Dialer *)state)->lookups, call))
        call_free(call);
}

void *dialer_open(Loop *loop, const Dialogue *dialogue)
{
    Dialer *dialer = g_new(Dialer, 1);
    *dialer = (Dialer){loop, *dialogue, g_hash_table_new(NULL, NULL)};
    return dialer;
}

void dialer_close(void *state)
{
    Dialer *dialer = state;
    g_list_free_full(g_hash_table_get_keys(dialer->lookups), (GDestroyNotify)call_free);
    g_hash_table_unref(dialer->lookups);
    dialer->dialogue.free(dialer->dialogue.context);
    g_free(dialer);
}
