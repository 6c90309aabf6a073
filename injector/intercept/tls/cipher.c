#include "injector/intercept/tls/cipher.h"

#include <openssl/err.h>

#define RECORD_SIZE ((size_t)16 * 1024)

struct Cipher {
    SSL *ssl;
    struct evbuffer *plain;
    X509 *pinned;
    bool failed, silent;
};

Cipher *cipher_new(SSL *ssl)
{
    Cipher *cipher = g_new(Cipher, 1);
    *cipher = (Cipher){ssl, evbuffer_new(), NULL, false, false};
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    return cipher;
}

void cipher_free(Cipher *cipher)
{
    SSL_free(cipher->ssl);
    evbuffer_free(cipher->plain);
    X509_free(cipher->pinned);
    g_free(cipher);
}

SSL *cipher_ssl(const Cipher *cipher)
{
    return cipher->ssl;
}

Cipher *cipher_renew(const Cipher *cipher)
{
    SSL *ssl = SSL_new(SSL_get_SSL_CTX(cipher->ssl));
    SSL_set_connect_state(ssl);
    SSL_set_tlsext_host_name(ssl, SSL_get_servername(cipher->ssl, TLSEXT_NAMETYPE_host_name));
    Cipher *renewed = cipher_new(ssl);
    renewed->pinned = X509_dup(cipher->pinned ?: SSL_get0_peer_certificate(cipher->ssl));
    renewed->failed = !renewed->pinned;
    return renewed;
}

void cipher_feed(Cipher *cipher, Slice bytes)
{
    BIO_write(SSL_get_rbio(cipher->ssl), bytes.text, (int)bytes.length);
}

static bool cipher_is_ready(const Cipher *cipher)
{
    const X509 *shown = SSL_get0_peer_certificate(cipher->ssl);
    return !cipher->failed && SSL_is_init_finished(cipher->ssl) &&
           (!cipher->pinned || (shown && X509_cmp(shown, cipher->pinned) == 0));
}

ssize_t cipher_read(Cipher *cipher, char *buffer, size_t size)
{
    if (cipher->failed)
        return CIPHER_FAILED;
    int length = SSL_read(cipher->ssl, buffer, (int)size);
    int reason = length > 0 ? SSL_ERROR_NONE : SSL_get_error(cipher->ssl, length);
    bool waits = reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_CLIENT_HELLO_CB;
    cipher->failed = (length <= 0 && !waits && reason != SSL_ERROR_ZERO_RETURN) ||
                     (SSL_is_init_finished(cipher->ssl) && !cipher_is_ready(cipher));
    if (cipher->failed) {
        ERR_clear_error();
        return CIPHER_FAILED;
    }
    return reason == SSL_ERROR_ZERO_RETURN ? CIPHER_CLOSED : MAX(length, 0);
}

struct evbuffer *cipher_plain(const Cipher *cipher)
{
    return cipher->plain;
}

void cipher_flush(Cipher *cipher, struct evbuffer *wire, bool ending)
{
    for (size_t length = 0; (length = MIN(evbuffer_get_length(cipher->plain), RECORD_SIZE)) &&
                            cipher_is_ready(cipher);) {
        const void *record = evbuffer_pullup(cipher->plain, (ev_ssize_t)length);
        cipher->failed = SSL_write(cipher->ssl, record, (int)length) <= 0;
        evbuffer_drain(cipher->plain, length);
    }
    if (cipher->failed) {
        ERR_clear_error();
        evbuffer_drain(cipher->plain, SIZE_MAX);
    }
    if (ending && !cipher->silent && cipher_is_ready(cipher)) {
        cipher->silent = true;
        if (SSL_shutdown(cipher->ssl) < 0)
            ERR_clear_error();
    }
    BIO *output = SSL_get_wbio(cipher->ssl);
    struct evbuffer_iovec space;
    int length = BIO_pending(output);
    if (length > 0 && evbuffer_reserve_space(wire, length, &space, 1) == 1) {
        space.iov_len = (size_t)BIO_read(output, space.iov_base, length);
        evbuffer_commit_space(wire, &space, 1);
    }
}

void cipher_end_like(Cipher *cipher, const Cipher *other)
{
    cipher->silent |= !(SSL_get_shutdown(other->ssl) & SSL_RECEIVED_SHUTDOWN);
}
