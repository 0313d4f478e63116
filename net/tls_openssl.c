/* A TLS stream over OpenSSL, as client or server. */
#include "net/tls_engine.h"

#include "base/mem.h"
#include "net/stream_kind.h"

#include <openssl/err.h>

struct openssl {
    struct stream stream;
    SSL *ssl;
    void (*handshake_failed)(struct stream *stream, SSL *ssl);
    enum stream_status starved; /* why the transport last had nothing to read */
    char note[];
};

static struct openssl *openssl_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct openssl, stream);
}

/* The transport as a BIO. It never reports an end, at which OpenSSL would stop writing too. */

static int bio_read(BIO *bio, char *into, size_t room, size_t *count)
{
    struct openssl *tls = BIO_get_data(bio);
    struct str wire;
    BIO_clear_retry_flags(bio);
    tls->starved = stream_read(tls->stream.transport, &wire);
    if (tls->starved != STREAM_OK) {
        BIO_set_retry_read(bio);
        return 0;
    }
    *count = size_min(wire.len, room);
    memcpy(into, wire.ptr, *count);
    stream_consume(tls->stream.transport, *count);
    return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t len, size_t *count)
{
    struct openssl *tls = BIO_get_data(bio);
    queue_add(&tls->stream.transport->out, (struct str){bytes, len});
    *count = len;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static bool attach_transport(struct openssl *tls)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream"))) {
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, tls);
    SSL_set_bio(tls->ssl, bio, bio);
    return true;
}

static void pass_on_output(struct stream *stream)
{
    if (queue_len(&stream->transport->out) > 0)
        stream_queued(stream->transport);
}

/* SSL_get_error takes any entry in the thread's queue for this connection's. Looking is cheaper
 * than clearing. */
static void forget_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
}

static enum stream_status fail_with_library_error(struct stream *stream)
{
    unsigned long error = ERR_peek_error();
    ERR_clear_error();
    int alert = ERR_GET_REASON(error) - SSL_AD_REASON_OFFSET;
    if (ERR_GET_LIB(error) == ERR_LIB_SSL && alert > 0 && alert <= UINT8_MAX)
        return tls_alerted(stream, alert);
    const char *reason = ERR_reason_error_string(error);
    return stream_fail(stream, "%s failed: %s", stream->established ? "TLS" : "the TLS handshake",
                       reason ? reason : "unknown error");
}

static enum stream_status interpret_read(struct openssl *tls)
{
    int error = SSL_get_error(tls->ssl, 0);
    if (error == SSL_ERROR_ZERO_RETURN)
        return STREAM_END;
    if (error != SSL_ERROR_WANT_READ)
        return fail_with_library_error(&tls->stream);
    if (tls->starved == STREAM_OK)
        return STREAM_OK;
    bool mid_record = SSL_has_pending(tls->ssl) || strcmp(SSL_rstate_string(tls->ssl), "RB") == 0;
    return tls_starved(&tls->stream, tls->starved, mid_record);
}

static void interpret_handshake(struct openssl *tls, int result)
{
    int error = SSL_get_error(tls->ssl, result);
    bool starved = error == SSL_ERROR_WANT_READ;
    if (starved && (tls->starved == STREAM_OK || tls->starved == STREAM_AGAIN))
        return;
    if (tls->handshake_failed)
        tls->handshake_failed(&tls->stream, tls->ssl);
    if (starved || error == SSL_ERROR_ZERO_RETURN)
        tls_starved(&tls->stream, STREAM_END, false);
    else
        fail_with_library_error(&tls->stream);
}

static bool openssl_establish(struct stream *stream)
{
    struct openssl *tls = openssl_of(stream);
    forget_errors();
    int result = SSL_do_handshake(tls->ssl);
    pass_on_output(stream);
    if (result != 1) {
        interpret_handshake(tls, result);
        return false;
    }
    const unsigned char *protocol;
    unsigned len;
    SSL_get0_alpn_selected(tls->ssl, &protocol, &len);
    if (len > 0)
        stream->protocol = mem_cstr((struct str){(const char *)protocol, len});
    return true;
}

/* Opens every record that the transport holds, so each fill costs at most one read of it. */
static enum stream_status openssl_fill(struct stream *stream)
{
    struct openssl *tls = openssl_of(stream);
    struct str wire;
    if (!SSL_has_pending(tls->ssl) && stream_read(stream->transport, &wire) == STREAM_AGAIN)
        return STREAM_AGAIN;

    forget_errors();
    enum stream_status status = STREAM_OK;
    do {
        size_t count;
        char *into = queue_reserve(&stream->in, SSL3_RT_MAX_PLAIN_LENGTH);
        if (SSL_read_ex(tls->ssl, into, SSL3_RT_MAX_PLAIN_LENGTH, &count))
            stream->in.end += count;
        else
            status = interpret_read(tls);
    } while (status == STREAM_OK && queue_len(&stream->transport->in) > 0 &&
             queue_len(&stream->in) < QUEUE_BATCH);
    pass_on_output(stream);
    if (queue_len(&stream->out) > 0) /* it may have waited for what was just read */
        stream_queued(stream);
    return status;
}

/* If a part of a message such as a ticket has come, OpenSSL reads the rest before it writes. */
static size_t openssl_send(struct stream *stream, struct str data)
{
    struct openssl *tls = openssl_of(stream);
    SSL *ssl = tls->ssl;
    size_t count = 0;
    /* What is sent is sealed in place, but a key may come back. */
    if (stream->out.secret && !(SSL_get_options(ssl) & SSL_OP_CLEANSE_PLAINTEXT))
        SSL_set_options(ssl, SSL_OP_CLEANSE_PLAINTEXT);
    bool reads_first = SSL_in_init(ssl);
    forget_errors();
    if (SSL_write_ex(ssl, data.ptr, data.len, &count)) {
        if (reads_first) /* more may have come with it */
            stream_wake(stream);
    } else if (SSL_get_error(ssl, 0) == SSL_ERROR_WANT_READ) {
        tls_starved(stream, tls->starved, true);
    } else {
        fail_with_library_error(stream);
    }
    pass_on_output(stream);
    return count;
}

static void openssl_finish(struct stream *stream, bool cut)
{
    if (!cut)
        SSL_shutdown(openssl_of(stream)->ssl);
    stream_shutdown(stream->transport);
}

static void openssl_destroy(struct stream *stream, bool aborted)
{
    (void)aborted;
    struct openssl *tls = openssl_of(stream);
    /* Or OpenSSL would forget the session. A fatal alert has made it do so already. */
    if (tls->ssl)
        SSL_set_shutdown(tls->ssl, SSL_SENT_SHUTDOWN);
    SSL_free(tls->ssl);
    free(tls);
}

struct stream *tls_openssl_stream(SSL *ssl, struct stream *transport, struct str note,
                                  void (*handshake_failed)(struct stream *stream, SSL *ssl))
{
    static const struct stream_ops ops = {
        .establish = openssl_establish,
        .fill = openssl_fill,
        .send = openssl_send,
        .finish = openssl_finish,
        .destroy = openssl_destroy,
    };
    struct openssl *tls = mem_alloc(1, sizeof *tls + note.len + 1);
    if (note.len > 0)
        memcpy(tls->note, note.ptr, note.len);
    tls->ssl = ssl;
    tls->handshake_failed = handshake_failed;
    stream_stack(&tls->stream, &ops, transport);
    if (!ssl || !attach_transport(tls))
        fail_with_library_error(&tls->stream);
    return &tls->stream;
}

const char *tls_openssl_note(const SSL *ssl)
{
    return ((const struct openssl *)BIO_get_data(SSL_get_rbio(ssl)))->note;
}

SSL_CTX *tls_openssl_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    if (SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        return context;
    SSL_CTX_free(context);
    return NULL;
}
