/* Opens TLS. The client's hello is read but kept, and the server is greeted first. So whatever goes
 * wrong with the server, the connection can still pass through as it is, for the client to judge.
 */
#include "injector/intercept/connection.h"

#include "injector/intercept/tls/mint.h"

#define LONGEST_HELLO ((size_t)64 * 1024)

typedef enum { AWAITING_HELLO, GREETING_SERVER, GREETING_CLIENT, PASSING_THROUGH } Progress;

typedef struct {
    Progress progress;
    Cipher *client; /* until the leg takes it */
    size_t fed;
    bool heard;        /* the hello */
    char *name;        /* that it asks for, if any */
    GBytes *protocols; /* its ALPN list */
    Attempt attempt;
    Tamper *opener; /* the fault whose authority is used */
    bool wants_certificate;
    const char *doubt; /* why no request may be relayed, even if the client accepts */
} Handshake;

/* The contents of an extension that is a list, less that many bytes of lengths and types. */
static Slice hello_extension(SSL *ssl, unsigned type, size_t skipped)
{
    const unsigned char *bytes = NULL;
    size_t length = 0;
    if (!SSL_client_hello_get0_ext(ssl, type, &bytes, &length) || length <= skipped)
        return SLICE("");
    return (Slice){(const char *)bytes + skipped, length - skipped};
}

static int on_hello(SSL *ssl, G_GNUC_UNUSED int *alert, G_GNUC_UNUSED void *context)
{
    Handshake *handshake = ((Connection *)SSL_get_app_data(ssl))->state;
    if (handshake->progress == GREETING_CLIENT)
        return SSL_CLIENT_HELLO_SUCCESS;
    if (!handshake->heard) {
        Slice name = hello_extension(ssl, TLSEXT_TYPE_server_name, 5);
        Slice protocols =
            hello_extension(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, 2);
        handshake->name = name.length ? g_strndup(name.text, name.length) : NULL;
        handshake->protocols = g_bytes_new(protocols.text, protocols.length);
    }
    handshake->heard = true;
    return SSL_CLIENT_HELLO_RETRY;
}

/* The server's choice is the client's. */
static int on_protocols(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                        G_GNUC_UNUSED const unsigned char *offered, G_GNUC_UNUSED unsigned size,
                        G_GNUC_UNUSED void *context)
{
    const Connection *connection = SSL_get_app_data(ssl);
    unsigned agreed = 0;
    SSL_get0_alpn_selected(cipher_ssl(connection->server.cipher), chosen, &agreed);
    *length = (unsigned char)agreed;
    return agreed ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* A TLS client gets this call only when the server asks it for a certificate. */
static int on_certificate_request(G_GNUC_UNUSED SSL *ssl, void *wanted)
{
    *(bool *)wanted = true;
    return 1;
}

static void handshake_pass_through(Connection *connection)
{
    PTR_ARRAY_FOREACH (Tamper, tamper, connection->origin.tampers)
        if (!tamper->authority && tamper->methods->subject != SUBJECT_DNS)
            tamper_tally(tamper, TALLY_ENCRYPTED);
    connection_become(connection, &opaque_dialect);
}

static void tls_start(Connection *connection)
{
    Handshake *handshake = connection->state;
    PTR_ARRAY_FOREACH (const Tamper, tamper, connection->origin.tampers) {
        if (!tamper->authority || tamper->stopped || handshake->client)
            continue;
        SSL *ssl = authority_accept(tamper->authority);
        SSL_CTX_set_client_hello_cb(SSL_get_SSL_CTX(ssl), on_hello, NULL);
        SSL_CTX_set_alpn_select_cb(SSL_get_SSL_CTX(ssl), on_protocols, NULL);
        SSL_set_app_data(ssl, connection);
        handshake->client = cipher_new(ssl);
    }
}

static char *connection_address(const Connection *connection)
{
    struct end end = connection_destination(connection);
    struct in6_addr address;
    memcpy(&address, end.address, sizeof address);
    return address_format(&address);
}

/* A client that names no host may yet name one in its requests. */
static Tamper *handshake_choose_opener(Connection *connection, Handshake *handshake)
{
    g_autofree char *address = connection_address(connection);
    g_autofree char *host = g_strdup_printf("%s:%u", handshake->name ?: address,
                                            (unsigned)connection_destination(connection).port);
    attempt_begin(&handshake->attempt, &connection->origin,
                  &(Call){SUBJECT_TLS, .host = slice_of(host)}, connection_wake, connection);
    Tamper *striker = attempt_striker(&handshake->attempt, BLOW_CERTIFICATE);
    PTR_ARRAY_FOREACH (Tamper, tamper, connection->origin.tampers)
        if (!striker && tamper->authority && tamper->methods->subject != SUBJECT_TLS &&
            (!handshake->name || filter_takes_host(&tamper->settings->filter, slice_of(host), 0)))
            return tamper;
    return striker;
}

static void handshake_greet_server(Connection *connection, Handshake *handshake)
{
    SSL *ssl = authority_connect(handshake->opener->authority);
    size_t length = 0;
    const unsigned char *protocols = g_bytes_get_data(handshake->protocols, &length);
    SSL_set_alpn_protos(ssl, protocols, (unsigned)length);
    SSL_set_cert_cb(ssl, on_certificate_request, &handshake->wants_certificate);
    if (handshake->name) {
        SSL_set_tlsext_host_name(ssl, handshake->name);
        SSL_set1_host(ssl, handshake->name);
    }
    handshake->progress = GREETING_SERVER;
    leg_encipher(&connection->server, cipher_new(ssl), 0);
}

static void handshake_await_hello(Connection *connection, Handshake *handshake)
{
    const Leg *client = &connection->client;
    bool readable = handshake->client && client->input.length <= LONGEST_HELLO;
    if (readable) {
        cipher_feed(handshake->client, slice_from(client->input, handshake->fed));
        handshake->fed = client->input.length;
        readable = cipher_read(handshake->client, &(char){0}, 1) == 0;
    }
    if (readable && !handshake->heard && !client->ended && !connection->server.ended)
        return;
    Tamper *opener =
        readable && handshake->heard ? handshake_choose_opener(connection, handshake) : NULL;
    handshake->opener = opener ? tamper_ref(opener) : NULL;
    if (opener)
        handshake_greet_server(connection, handshake);
    else
        handshake_pass_through(connection);
}

/* Why the server's side cannot be relied on, or NULL. */
static const char *handshake_find_trouble(const Connection *connection, const Handshake *handshake)
{
    SSL *ssl = cipher_ssl(connection->server.cipher);
    if (handshake->wants_certificate)
        return "the server asks for the client's certificate";
    if (!SSL_is_init_finished(ssl) || !SSL_get0_peer_certificate(ssl))
        return "the handshake with the server failed";
    long result = SSL_get_verify_result(ssl);
    if (result == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
        result == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
        result == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN)
        return "the issuer of the server's certificate is unknown (the server's own CA goes in the "
               "key 'upstream' of 'ca')";
    return result == X509_V_OK ? NULL : X509_verify_cert_error_string(result);
}

/* With a verified server's own subject and names, and no others, the client's check of them comes
 * out as it would have. Any other server is only ever shown with a problem, which must be the only
 * one, so it gains the name that the client asked for. */
static bool handshake_certify(const Connection *connection, const Handshake *handshake,
                              CertificateProblem problem)
{
    const SSL *server = cipher_ssl(connection->server.cipher);
    const X509 *real = SSL_get0_peer_certificate(server);
    g_autoptr(GENERAL_NAMES) names =
        real ? X509_get_ext_d2i(real, NID_subject_alt_name, NULL, NULL) : NULL;
    if (!real || SSL_get_verify_result(server) != X509_V_OK) {
        g_autofree char *address = connection_address(connection);
        names = names ?: GENERAL_NAMES_new();
        names_add(names, handshake->name ? GEN_DNS : GEN_IPADD, handshake->name ?: address);
    }
    return authority_certify(handshake->opener->authority, cipher_ssl(handshake->client),
                             (Bearer){real ? X509_get_subject_name(real) : NULL, names}, problem);
}

static void handshake_note(const Handshake *handshake, const char *trouble)
{
    handshake->opener->tls_trouble = trouble;
    tamper_tally(handshake->opener, TALLY_UNOPENED);
}

static void handshake_give_up(Connection *connection, Handshake *handshake, const char *trouble)
{
    handshake->progress = PASSING_THROUGH;
    handshake_note(handshake, trouble);
    connection_redial(connection);
    handshake_pass_through(connection);
}

/* Drafts the answer to the client's hello, and sends nothing yet. Returns why it cannot, or NULL.
 */
static const char *handshake_draft_answer(const Connection *connection, Handshake *handshake,
                                          CertificateProblem problem)
{
    if (!handshake_certify(connection, handshake, problem))
        return "no certificate could be made with that CA";
    handshake->progress = GREETING_CLIENT;
    if (cipher_read(handshake->client, &(char){0}, 1) < 0)
        return "the client needs an old version of TLS, or a certificate with an RSA key";
    return NULL;
}

/* A client that takes an untrusted certificate verifies nothing, so it loses nothing if the
 * interceptor could not verify the server either. */
static void handshake_greet_client(Connection *connection, Handshake *handshake)
{
    const char *trouble = handshake_find_trouble(connection, handshake);
    bool strikes = attempt_striker(&handshake->attempt, BLOW_CERTIFICATE) == handshake->opener;
    SSL_set_cert_cb(cipher_ssl(connection->server.cipher), NULL, NULL);
    if (!connection->server.heard && connection->server.broken) {
        connection->aborted = true;
        return;
    }
    if (!strikes && (trouble || handshake->opener->methods->subject == SUBJECT_TLS)) {
        handshake_give_up(connection, handshake, trouble ?: "the fault ended first");
        return;
    }
    const Tamper *opener = handshake->opener;
    CertificateProblem problem =
        strikes ? (CertificateProblem)opener->methods->aim(opener->settings, 0, opener->random).code
                : PROBLEM_NONE;
    const char *obstacle = handshake_draft_answer(connection, handshake, problem);
    if (obstacle) {
        handshake_give_up(connection, handshake, obstacle);
        return;
    }
    if (strikes)
        attempt_strike(&handshake->attempt, BLOW_CERTIFICATE);
    handshake->doubt = problem == PROBLEM_UNTRUSTED ? NULL : trouble;
    leg_encipher(&connection->client, g_steal_pointer(&handshake->client), handshake->fed);
}

static void tls_advance(Connection *connection)
{
    Handshake *handshake = connection->state;
    const Leg *client = &connection->client, *server = &connection->server;
    if (handshake->progress == AWAITING_HELLO)
        handshake_await_hello(connection, handshake);
    if (!handshake->opener)
        return;
    if (handshake->progress == GREETING_SERVER && client->ended)
        connection->aborted = true;
    else if (handshake->progress == GREETING_SERVER &&
             (server->ended || SSL_is_init_finished(cipher_ssl(server->cipher))))
        handshake_greet_client(connection, handshake);
    if (handshake->progress != GREETING_CLIENT)
        return;
    bool accepted = SSL_is_init_finished(cipher_ssl(client->cipher));
    if (accepted && handshake->doubt) {
        handshake_note(handshake, handshake->doubt);
        tamper_tally(handshake->opener, TALLY_SHUT_OUT);
    }
    if (accepted && !handshake->doubt)
        connection_become(connection, &sniffing_dialect);
    else if (accepted || client->ended)
        connection_finish(connection);
}

static bool tls_is_between(G_GNUC_UNUSED const Connection *connection)
{
    return false;
}

/* A handshake is an attempt in its own right only if no request can follow it. */
static bool tls_clear(Connection *connection, Outcome outcome)
{
    Handshake *handshake = connection->state;
    bool fails = handshake->progress == GREETING_CLIENT && connection->next != &sniffing_dialect;
    if (fails)
        attempt_report(&handshake->attempt, outcome);
    attempt_clear(&handshake->attempt);
    if (connection->server.cipher)
        SSL_set_cert_cb(cipher_ssl(connection->server.cipher), NULL, NULL);
    g_clear_pointer(&handshake->client, cipher_free);
    g_clear_pointer(&handshake->protocols, g_bytes_unref);
    g_clear_pointer(&handshake->opener, tamper_unref);
    g_free(handshake->name);
    return fails;
}

const Dialect tls_dialect = {sizeof(Handshake), tls_start, tls_advance, tls_is_between, tls_clear};
