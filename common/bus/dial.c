#include "common/bus/dial.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/text.h"

#define CONNECT_MILLISECONDS 2000
#define WRITE_MILLISECONDS 3000
#define PING_MILLISECONDS 2000
#define MAX_PINGS_OUT 2
#define DIAL_SECONDS 3
#define REASON_CHARACTERS 300

G_DEFINE_AUTOPTR_CLEANUP_FUNC(natsOptions, natsOptions_Destroy)

char *dial_explain(natsStatus status)
{
    natsStatus last = NATS_OK;
    const char *text = nats_GetLastError(&last);
    if (!text || last != status)
        return g_strdup(natsStatus_GetText(status));
    /* It begins with a place in libnats' source: "(conn.c:123): ". */
    const char *place_end = strstr(text, "): ");
    return text_abridge(place_end ? place_end + strlen("): ") : text, REASON_CHARACTERS);
}

static natsStatus options_secure(natsOptions *options, const Membership *membership)
{
    natsStatus status = natsOptions_SetSecure(options, true);
    if (status == NATS_OK)
        status = natsOptions_SetCATrustedCertificates(options, membership->authority);
    if (status != NATS_OK)
        return status;
    return natsOptions_SetCertificatesChain(options, membership->certificate, membership->key);
}

/* These fail only for arguments out of range. */
static void options_tune(natsOptions *options, bool for_host)
{
    natsOptions_SetAllowReconnect(options, false);
    natsOptions_SetIgnoreDiscoveredServers(options, true);
    natsOptions_SetTimeout(options, CONNECT_MILLISECONDS);
    natsOptions_SetWriteDeadline(options, WRITE_MILLISECONDS);
    natsOptions_SetPingInterval(options, PING_MILLISECONDS);
    natsOptions_SetMaxPingsOut(options, MAX_PINGS_OUT);
    /* A controller sends thousands at once, and flushes after the last. */
    natsOptions_SetSendAsap(options, for_host);
}

/* libnats would print these. They show as a gap in a connection, or as the end of one. */
static void on_trouble(natsConnection *connection G_GNUC_UNUSED,
                       natsSubscription *subscription G_GNUC_UNUSED,
                       natsStatus status G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
}

/* libnats neither makes its socket close-on-exec nor says which it is, but it does set SO_LINGER.
 * So one that has only the latter is still being dialled. Seals those, or else shuts them. */
static void sockets_settle(bool seal)
{
    g_autoptr(DIR) folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = (int)g_ascii_strtoll(entry->d_name, NULL, 10);
        struct linger linger;
        if (fd <= STDERR_FILENO || fcntl(fd, F_GETFD) != 0 ||
            getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger}) < 0 ||
            !linger.l_onoff)
            continue;
        if (seal)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
        else
            shutdown(fd, SHUT_RDWR);
    }
}

/* Returns NULL unless it had to step in. */
static void *dial_oversee(void *finished)
{
    void *late = NULL;
    while (!g_async_queue_timeout_pop(finished, DIAL_SECONDS * (guint64)G_USEC_PER_SEC)) {
        sockets_settle(false);
        late = finished;
    }
    return late;
}

/* libnats has no deadline for the TLS handshake, and ignores its own for the greeting after it, so
 * a server that went dark just then would hold the thread for ever. One dial at a time keeps the
 * sockets apart. */
static natsStatus connect_in_time(natsConnection **connection, natsOptions *options, bool *late)
{
    static GMutex dialling;
    g_autoptr(GMutexLocker) turn G_GNUC_UNUSED = g_mutex_locker_new(&dialling);
    g_autoptr(GAsyncQueue) finished = g_async_queue_new();
    GThread *overseer = g_thread_new("squall", dial_oversee, finished);
    natsStatus status = natsConnection_Connect(connection, options);
    g_async_queue_push(finished, finished);
    *late = g_thread_join(overseer);
    sockets_settle(true);
    return status;
}

/* libnats has few statuses for this, so its words tell the causes apart. */
static void failure_describe(natsStatus status, const char *url, GError **error)
{
    g_autofree char *words = dial_explain(status);
    const char *reason = words;
    bool refused = status == NATS_CONNECTION_AUTH_FAILED || strstr(words, "cert") ||
                   strstr(words, "alert") || strstr(words, "key");
    if (strstr(words, "Expected 'PONG', got ''") || strstr(words, "SSL_read") ||
        strstr(words, "SSL_write")) {
        /* Under TLS 1.3 a server rejects a certificate after the handshake. libnats loses why. */
        refused = true;
        reason = "it hung up on seeing the certificate";
    } else if (status == NATS_NO_SERVER) {
        reason = "nothing answers there";
    } else if (g_str_has_suffix(words, "(null)")) {
        reason = "the TLS handshake was not finished";
    }
    if (refused)
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "the credentials are not good for %s: %s",
                    url, reason);
    else
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "cannot reach %s: %s", url, reason);
}

natsConnection *dial_server(const Membership *membership, const char *url,
                            natsConnectionHandler on_closed, void *context, GError **error)
{
    g_autoptr(natsOptions) options = NULL;
    natsConnection *connection = NULL;
    bool late = false;
    natsStatus status = natsOptions_Create(&options);
    if (status == NATS_OK)
        status = natsOptions_SetURL(options, url);
    if (status == NATS_OK)
        status = options_secure(options, membership);
    if (status == NATS_OK) {
        options_tune(options, membership->host != NULL);
        natsOptions_SetErrorHandler(options, on_trouble, NULL);
        natsOptions_SetClosedCB(options, on_closed, context);
        status = connect_in_time(&connection, options, &late);
    }
    if (status == NATS_OK)
        return connection;
    if (late)
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "cannot reach %s: it was silent for %ds",
                    url, DIAL_SECONDS);
    else
        failure_describe(status, url, error);
    return NULL;
}
