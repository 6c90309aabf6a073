#include "probes/http/client.h"

#include "probes/http/multi.h"

typedef struct {
    ReplyReader reader;
    Message *message;
    Multi *multi;
    GHashTable *lookups; /* the set of transfers that are waiting for an address */
    bool keep_alive;
} Client;

typedef struct {
    Client *client;
    Request *request; /* NULL once it is cancelled, and only its look-up is still awaited */
    CURL *handle;
    struct curl_slist *headers;
    Reply reply;
    unsigned sockets;
    const char *obstacle; /* what kept Squall from making the last socket */
    bool sent, retried;
} Transfer;

static void transfer_free(Transfer *transfer)
{
    multi_remove(transfer->client->multi, transfer->handle);
    g_hash_table_remove(transfer->client->lookups, transfer);
    curl_easy_cleanup(transfer->handle);
    curl_slist_free_all(transfer->headers);
    g_string_free(transfer->reply.body, true);
    g_free(transfer);
}

static int transfer_on_lookup(G_GNUC_UNUSED void *resolver, G_GNUC_UNUSED void *reserved,
                              void *data)
{
    Transfer *transfer = data;
    /* libcurl silently repeats a request whose reused connection broke, which would hide it. */
    transfer->retried = transfer->sent;
    if (!transfer->retried)
        g_hash_table_add(transfer->client->lookups, transfer);
    return transfer->retried;
}

static int transfer_on_send(void *data, G_GNUC_UNUSED char *peer, G_GNUC_UNUSED char *local,
                            G_GNUC_UNUSED int peer_port, G_GNUC_UNUSED int local_port)
{
    Transfer *transfer = data;
    transfer->retried = transfer->sent;
    transfer->sent = true;
    transfer->reply.asked = clock_now();
    return transfer->retried ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static curl_socket_t transfer_open_socket(void *data, G_GNUC_UNUSED curlsocktype purpose,
                                          struct curl_sockaddr *address)
{
    Transfer *transfer = data;
    g_hash_table_remove(transfer->client->lookups, transfer);
    if (!transfer->request)
        return CURL_SOCKET_BAD;

    const char *obstacle = NULL;
    int fd = request_socket(transfer->request, address->family, address->socktype, &obstacle);
    if (fd >= 0 || obstacle)
        transfer->obstacle = obstacle;
    transfer->sockets += fd >= 0;
    return fd;
}

static size_t transfer_on_body(char *bytes, G_GNUC_UNUSED size_t one, size_t count, void *data)
{
    Transfer *transfer = data;
    Reply *reply = &transfer->reply;
    size_t room = transfer->client->reader.body_limit - reply->body->len;
    g_string_append_len(reply->body, bytes, (gssize)MIN(count, room));
    reply->overlong = reply->overlong || count > room;
    return reply->overlong && transfer->client->reader.is_source ? 0 : count;
}

static size_t transfer_on_header(char *bytes, G_GNUC_UNUSED size_t one, size_t count, void *data)
{
    Transfer *transfer = data;
    const ReplyReader *reader = &transfer->client->reader;
    if (reader->on_header)
        reader->on_header(reader->context, &transfer->reply, bytes, count);
    return count;
}

static SampleOutcome transfer_judge_reply(Transfer *transfer, char **detail)
{
    long status = 0;
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    transfer->reply.status = (int)status;
    transfer->reply.message = transfer->client->message;
    curl_easy_getinfo(transfer->handle, CURLINFO_CONTENT_TYPE, &transfer->reply.type);
    request_note_reply(transfer->request);
    const ReplyReader *reader = &transfer->client->reader;
    return reader->judge(reader->context, transfer->request, &transfer->reply, detail);
}

const char *transfer_failure_describe(CURLcode code, int number)
{
    switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
        return "name not resolved";
    case CURLE_COULDNT_CONNECT:
        return number ? g_strerror(number) : "cannot connect";
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return number == ECONNRESET || number == EPIPE ? "connection reset" : "connection broken";
    case CURLE_GOT_NOTHING:
        return "connection closed";
    case CURLE_PARTIAL_FILE:
        return "reply cut short";
    case CURLE_OPERATION_TIMEDOUT:
        return "timeout";
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_OUT_OF_MEMORY: /* also how libcurl refuses an endless header */
        return "malformed reply";
    case CURLE_PEER_FAILED_VERIFICATION:
        return "certificate not trusted";
    case CURLE_SSL_CONNECT_ERROR:
        return "handshake failed";
    default:
        return curl_easy_strerror(code);
    }
}

static SampleOutcome transfer_judge_failure(const Transfer *transfer, CURLcode code, char **detail)
{
    if (code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CACERT_BADFILE)
        return judged(SAMPLE_MISSING, detail, "Squall cannot use the probe's %s",
                      code == CURLE_SSL_CERTPROBLEM ? "cert and key" : "ca");
    long number = 0;
    curl_easy_getinfo(transfer->handle, CURLINFO_OS_ERRNO, &number);
    /* With several addresses, EADDRNOTAVAIL may only mean that this host has no IPv6. */
    bool portless = number == EADDRNOTAVAIL && transfer->sockets == 1;
    if (code == CURLE_COULDNT_CONNECT && (transfer->obstacle || portless))
        return judged(SAMPLE_MISSING, detail, "%s", transfer->obstacle ?: OBSTACLE_PORTS);
    *detail = g_strdup(transfer->retried ? "connection closed"
                                         : transfer_failure_describe(code, (int)number));
    if (g_ascii_islower((*detail)[1]))
        (*detail)[0] = g_ascii_tolower((*detail)[0]);
    return transfer->client->reader.is_source ? SAMPLE_MISSING : SAMPLE_FAILED;
}

static void transfer_on_done(void *data, CURLcode code)
{
    Transfer *transfer = data;
    if (transfer->request) {
        g_autofree char *detail = NULL;
        bool replied = code == CURLE_OK || (code == CURLE_WRITE_ERROR && transfer->reply.overlong);
        SampleOutcome outcome = replied ? transfer_judge_reply(transfer, &detail)
                                        : transfer_judge_failure(transfer, code, &detail);
        request_finish(transfer->request, outcome, detail);
    }
    transfer_free(transfer);
}

static void handle_set_connection(CURL *handle, const Client *client)
{
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, (long)!client->keep_alive);
    curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, (long)!client->keep_alive);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise removing a handle waits for its look-up. */
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
}

static void handle_set_callbacks(CURL *handle, Transfer *transfer)
{
    curl_easy_setopt(handle, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(handle, CURLOPT_RESOLVER_START_FUNCTION, transfer_on_lookup);
    curl_easy_setopt(handle, CURLOPT_RESOLVER_START_DATA, transfer);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, transfer_open_socket);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, transfer_on_send);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, transfer_on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, transfer_on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
}

void *client_begin(void *state, Request *request, const char **obstacle)
{
    Client *client = state;
    if (g_hash_table_size(client->lookups) >= PROBE_MAX_LOOKUPS) {
        *obstacle = OBSTACLE_LOOKUPS;
        return NULL;
    }
    Transfer *transfer = g_new0(Transfer, 1);
    *transfer = (Transfer){client, request, curl_easy_init(), .reply.body = g_string_new(NULL)};
    handle_set_connection(transfer->handle, client);
    transfer->headers = message_apply(client->message, transfer->handle);
    if (client->reader.prepare)
        client->reader.prepare(client->reader.context, transfer->handle, transfer->headers);
    handle_set_callbacks(transfer->handle, transfer);
    if (multi_add(client->multi, transfer->handle))
        return transfer;
    transfer_free(transfer);
    *obstacle = "libcurl cannot start a transfer";
    return NULL;
}

/* A transfer stays for as long as its look-up, so that the threads can be counted. */
void client_cancel(void *state, void *work)
{
    Client *client = state;
    Transfer *transfer = work;
    transfer->request = NULL;
    if (!g_hash_table_contains(client->lookups, transfer))
        transfer_free(transfer);
}

void *client_open(Loop *loop, const MessageSettings *settings, const ReplyReader *reader,
                  GError **error)
{
    g_autoptr(Message) message = message_new(settings, error);
    Multi *multi = message ? multi_new(loop, transfer_on_done, error) : NULL;
    if (!multi) {
        reader->free(reader->context);
        return NULL;
    }
    Client *client = g_new0(Client, 1);
    *client = (Client){.reader = *reader,
                       .message = g_steal_pointer(&message),
                       .multi = multi,
                       .lookups = g_hash_table_new(NULL, NULL),
                       .keep_alive = settings->keep_alive};
    return client;
}

void client_close(void *state)
{
    Client *client = state;
    g_list_free_full(g_hash_table_get_keys(client->lookups), (GDestroyNotify)transfer_free);
    g_hash_table_unref(client->lookups);
    multi_free(client->multi);
    message_free(client->message);
    client->reader.free(client->reader.context);
    g_free(client);
}
