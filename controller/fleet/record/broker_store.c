/* A revision is a message's number in the stream. The first message is always an empty record,
 * since a publish cannot expect the number 0. */
#include "controller/fleet/record/broker_store.h"

#define STREAM "SQUALL_RECORD"
#define SUBJECT "squall.record"
#define WRITER_HEADER "Squall-Writer"
#define FIRST_RECORD "{\"version\":" G_STRINGIFY(RECORD_VERSION) "}"
#define MAX_REPLICAS 3

/* Enough for a writer that has lost an acknowledgement to look up whose message came next. */
#define KEPT_REVISIONS 256

#define REQUEST_MILLISECONDS 1500
#define PATIENCE (10 * SECOND)
#define RETRY_PAUSE (100 * MILLISECOND)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(jsCtx, jsCtx_Destroy)

typedef struct {
    Store store;
    Bus *bus;
    unsigned replicas;
} StreamStore;

/* Anything but NATS_OK is tried again, so it must do no harm twice. */
typedef natsStatus (*Attempt)(jsCtx *stream, void *context);

static natsStatus attempt_once(const StreamStore *store, Attempt attempt, void *context)
{
    natsConnection **connection = bus_borrow(store->bus);
    if (!connection)
        return NATS_CONNECTION_DISCONNECTED;
    jsOptions options;
    jsOptions_Init(&options);
    options.Wait = REQUEST_MILLISECONDS;
    g_autoptr(jsCtx) stream = NULL;
    natsStatus status = natsConnection_JetStream(&stream, *connection, &options);
    if (status == NATS_OK)
        status = attempt(stream, context);
    bus_give_back(connection);
    return status;
}

/* Outlasts the election of a leader, and a move to another server. */
static bool persist(const StreamStore *store, Attempt attempt, void *context, GError **error)
{
    Instant deadline = clock_now() + PATIENCE;
    natsStatus status;
    while ((status = attempt_once(store, attempt, context)) != NATS_OK) {
        if (status == NATS_MAX_PAYLOAD || clock_now() >= deadline) {
            g_autofree char *reason = dial_explain(status);
            g_autoptr(GError) trouble = bus_trouble(store->bus);
            return raise_error(error, ERROR_FAILED,
                               "the fleet's record is out of reach (JetStream needs most of the "
                               "servers, and all of them the first time): %s",
                               trouble ? trouble->message : reason);
        }
        g_usleep(RETRY_PAUSE / MICROSECOND);
    }
    return true;
}

static natsStatus attempt_read(jsCtx *stream, void *message)
{
    jsErrCode code = 0;
    natsStatus status = js_GetLastMsg(message, stream, STREAM, SUBJECT, NULL, &code);
    return code == JSStreamNotFoundErr || code == JSNoMessageFoundErr ? NATS_OK : status;
}

static json_t *stream_read(Store *store, uint64_t *revision, GError **error)
{
    g_autoptr(natsMsg) message = NULL;
    if (!persist((StreamStore *)store, attempt_read, &message, error))
        return NULL;
    *revision = message ? natsMsg_GetSequence(message) : 0;
    if (!message)
        return json_object();
    return json_loadb(natsMsg_GetData(message), natsMsg_GetDataLength(message), 0, NULL)
               ?: json_null();
}

/* The id and the expectation each keep a second founder from replacing a later record. */
static natsStatus stream_publish_first(jsCtx *stream)
{
    jsPubOptions options = {.MsgId = "first", .ExpectNoMessage = true};
    jsErrCode code = 0;
    natsStatus status =
        js_Publish(NULL, stream, SUBJECT, FIRST_RECORD, strlen(FIRST_RECORD), &options, &code);
    return code == JSStreamWrongLastSequenceErr ? NATS_OK : status;
}

static natsStatus attempt_found(jsCtx *stream, void *context)
{
    const StreamStore *store = context;
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = STREAM;
    config.Subjects = (const char *[]){SUBJECT};
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.MaxMsgs = KEPT_REVISIONS;
    config.Replicas = store->replicas;
    jsErrCode code = 0;
    natsStatus status = js_AddStream(NULL, stream, &config, NULL, &code);
    return status == NATS_OK || code == JSStreamNameExistErr ? stream_publish_first(stream)
                                                             : status;
}

typedef struct {
    const char *text, *writer;
    uint64_t revision;
    bool in_doubt; /* an earlier publish had no clear answer */
    SwapOutcome outcome;
} Swap;

/* Only one message can follow a revision, and it names its writer. */
static natsStatus swap_look_back(jsCtx *stream, Swap *swap)
{
    g_autoptr(natsMsg) next = NULL;
    natsStatus status = js_GetMsg(&next, stream, STREAM, swap->revision + 1, NULL, NULL);
    if (status != NATS_OK)
        return status;
    const char *writer = NULL;
    natsMsgHeader_Get(next, WRITER_HEADER, &writer);
    swap->outcome = g_strcmp0(writer, swap->writer) == 0 ? SWAP_DONE : SWAP_OUTDATED;
    return NATS_OK;
}

/* It expects the last number of the whole stream. In a cluster, two publishes that expect the same
 * number of a subject, as a key-value update does, can both succeed. */
static natsStatus attempt_swap(jsCtx *stream, void *context)
{
    Swap *swap = context;
    g_autoptr(natsMsg) message = NULL;
    natsStatus status =
        natsMsg_Create(&message, SUBJECT, NULL, swap->text, (int)strlen(swap->text));
    if (status == NATS_OK)
        status = natsMsgHeader_Set(message, WRITER_HEADER, swap->writer);
    if (status != NATS_OK)
        return status;
    jsErrCode code = 0;
    status = js_PublishMsg(NULL, stream, message, &(jsPubOptions){.ExpectLastSeq = swap->revision},
                           &code);
    if (code == JSStreamWrongLastSequenceErr) {
        swap->outcome = SWAP_OUTDATED;
        return swap->in_doubt ? swap_look_back(stream, swap) : NATS_OK;
    }
    swap->outcome = SWAP_DONE;
    swap->in_doubt = true;
    return status;
}

static SwapOutcome stream_swap(Store *base, const json_t *record, uint64_t revision, GError **error)
{
    StreamStore *store = (StreamStore *)base;
    if (revision == 0 && !persist(store, attempt_found, store, error))
        return SWAP_FAILED;
    g_autofree char *text = json_dumps(record, JSON_COMPACT);
    g_autofree char *writer = g_uuid_string_random();
    Swap swap = {.text = text, .writer = writer, .revision = MAX(revision, 1)};
    return persist(store, attempt_swap, &swap, error) ? swap.outcome : SWAP_FAILED;
}

static void stream_free(Store *store)
{
    g_free(store);
}

Store *stream_store_new(Bus *bus, const char *id, unsigned server_count)
{
    static const StoreMethods methods = {stream_read, stream_swap, stream_free};
    StreamStore *store = g_new(StreamStore, 1);
    *store = (StreamStore){.store = {.methods = &methods,
                                     .id = g_strdup(id),
                                     .remedy = g_strdup("delete the JetStream stream " STREAM)},
                           .bus = bus,
                           .replicas = MIN(server_count, MAX_REPLICAS)};
    return &store->store;
}
