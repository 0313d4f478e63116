/* The TLS 1.2 server. BearSSL's engine shakes hands and is then freed, with its buffers. Its two
 * record ciphers carry on, in place on the transport's queues, which saves a copy each way and
 * leaves an idle connection under a kilobyte. There is no renegotiation. */
#include "net/tls_engine.h"

#include "base/mem.h"
#include "base/random.h"
#include "net/p256.h"
#include "net/stream_kind.h"

enum {
    HEADER_SIZE = 5,
    PLAINTEXT_MAX = 16384,
    SEAL_OVERHEAD_MAX = HEADER_SIZE + 8 + 16, /* nonce and tag */
    RECORD_ALERT = 21,
    RECORD_DATA = 23,
    ALERT_WARNING = 1,
    ALERT_CLOSE_NOTIFY = 0,
};

struct handshake {
    br_ssl_server_context server;
    br_x509_certificate certificate;
    br_ec_private_key key;
    uint8_t key_bytes[TLS_KEY_SIZE];
    const char *protocol;
    uint8_t buffer[2 * 2048 + BR_SSL_BUFSIZE_BIDI - 2 * PLAINTEXT_MAX];
    uint8_t certificate_bytes[];
};

struct bearssl {
    struct stream stream;
    struct handshake *handshake; /* NULL once it is over */
    size_t plaintext_max;
    union {
        const br_sslrec_in_class *methods;
        br_sslrec_gcm_context gcm;
        br_sslrec_chapol_context chapol;
    } in;
    union {
        const br_sslrec_out_class *methods;
        br_sslrec_gcm_context gcm;
        br_sslrec_chapol_context chapol;
    } out;
};

static struct bearssl *bearssl_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct bearssl, stream);
}

/* Records */

static void seal(struct bearssl *tls, int type, struct str plaintext)
{
    struct queue *wire = &tls->stream.transport->out;
    size_t start = HEADER_SIZE, end = plaintext.len + SEAL_OVERHEAD_MAX;
    char *record = queue_reserve(wire, end);
    tls->out.methods->max_plaintext(&tls->out.methods, &start, &end);
    memcpy(record + start, plaintext.ptr, plaintext.len);
    size_t len = plaintext.len;
    tls->out.methods->encrypt(&tls->out.methods, type, BR_TLS12, record + start, &len);
    wire->end += len;
}

static size_t bearssl_send(struct stream *stream, struct str data)
{
    struct bearssl *tls = bearssl_of(stream);
    for (struct str rest = data; rest.len > 0; rest = str_skip(rest, tls->plaintext_max))
        seal(tls, RECORD_DATA, str_head(rest, tls->plaintext_max));
    stream_queued(stream->transport);
    return data.len;
}

static void bearssl_finish(struct stream *stream, bool cut)
{
    static const char close_notify[] = {ALERT_WARNING, ALERT_CLOSE_NOTIFY};
    if (!cut)
        seal(bearssl_of(stream), RECORD_ALERT, (struct str){close_notify, sizeof close_notify});
    stream_shutdown(stream->transport);
}

static enum stream_status open_record(struct bearssl *tls, uint8_t *record, size_t len)
{
    struct stream *stream = &tls->stream;
    int type = record[0];
    uint8_t *plain =
        tls->in.methods->decrypt(&tls->in.methods, type, BR_TLS12, record + HEADER_SIZE, &len);
    if (!plain)
        return stream_fail(stream, "a TLS record was damaged");
    if (type == RECORD_DATA) {
        queue_add(&stream->in, (struct str){(char *)plain, len});
        return STREAM_OK;
    }
    if (type != RECORD_ALERT || len != 2)
        return stream_fail(stream, "unexpected TLS record; renegotiation is not supported");
    if (plain[1] == ALERT_CLOSE_NOTIFY)
        return STREAM_END;
    return plain[0] == ALERT_WARNING ? STREAM_OK : tls_alerted(stream, plain[1]);
}

/* Opens every whole record that the transport holds, and if there is none reads more. */
static enum stream_status bearssl_fill(struct stream *stream)
{
    struct bearssl *tls = bearssl_of(stream);
    struct str wire = queue_str(&stream->transport->in), rest = wire;
    enum stream_status status = STREAM_OK;
    while (status == STREAM_OK && rest.len >= HEADER_SIZE) {
        uint8_t *record = (uint8_t *)rest.ptr;
        size_t len = (size_t)record[3] << 8 | record[4];
        if ((record[1] << 8 | record[2]) != BR_TLS12 ||
            !tls->in.methods->check_length(&tls->in.methods, len))
            return stream_fail(stream, "a TLS record was malformed");
        if (rest.len < HEADER_SIZE + len)
            break;
        status = open_record(tls, record, len);
        rest = str_skip(rest, HEADER_SIZE + len);
    }
    if (rest.len < wire.len) {
        stream_consume(stream->transport, wire.len - rest.len);
        return status;
    }
    status = stream_read_more(stream->transport, rest.len, &wire);
    return status == STREAM_OK ? status : tls_starved(stream, status, rest.len > 0);
}

/* Handshake */

static void free_handshake(struct bearssl *tls)
{
    if (tls->handshake)
        explicit_bzero(tls->handshake, sizeof *tls->handshake);
    free(tls->handshake);
    tls->handshake = NULL;
}

static void take_over_records(struct bearssl *tls, br_ssl_engine_context *engine)
{
    _Static_assert(sizeof tls->in <= sizeof engine->in && sizeof tls->out <= sizeof engine->out,
                   "the engine's unions hold ours");
    memcpy(&tls->in, &engine->in, sizeof tls->in);
    memcpy(&tls->out, &engine->out, sizeof tls->out);
    unsigned asked = engine->peer_log_max_frag_len;
    tls->plaintext_max = asked ? (size_t)1 << asked : PLAINTEXT_MAX;
    if (!br_ssl_engine_get_selected_protocol(engine)) {
        free(tls->stream.protocol);
        tls->stream.protocol = NULL;
    }
    free_handshake(tls);
}

static void fail_handshake(struct stream *stream, int error)
{
    if (error >= BR_ERR_RECV_FATAL_ALERT && error < BR_ERR_SEND_FATAL_ALERT)
        tls_alerted(stream, error - BR_ERR_RECV_FATAL_ALERT);
    else
        stream_fail(stream, "the TLS handshake failed (BearSSL error %d)", error);
}

static bool feed_engine(struct stream *stream, br_ssl_engine_context *engine)
{
    struct str wire;
    enum stream_status status = stream_read(stream->transport, &wire);
    if (status != STREAM_OK) {
        tls_starved(stream, status, false);
        return false;
    }
    size_t room;
    uint8_t *into = br_ssl_engine_recvrec_buf(engine, &room);
    wire = str_head(wire, room);
    memcpy(into, wire.ptr, wire.len);
    stream_consume(stream->transport, wire.len);
    br_ssl_engine_recvrec_ack(engine, wire.len);
    return true;
}

/* The engine asks for no byte past the record it is in, so it stops between two records. */
static bool bearssl_establish(struct stream *stream)
{
    struct bearssl *tls = bearssl_of(stream);
    br_ssl_engine_context *engine = &tls->handshake->server.eng;
    for (;;) {
        unsigned state = br_ssl_engine_current_state(engine);
        if (state & BR_SSL_SENDREC) {
            size_t len;
            const char *bytes = (const char *)br_ssl_engine_sendrec_buf(engine, &len);
            stream_write(stream->transport, (struct str){bytes, len});
            br_ssl_engine_sendrec_ack(engine, len);
        } else if (state & BR_SSL_SENDAPP) {
            take_over_records(tls, engine);
            return true;
        } else if (!(state & BR_SSL_RECVREC)) {
            fail_handshake(stream, br_ssl_engine_last_error(engine));
            return false;
        } else if (!feed_engine(stream, engine)) {
            return false;
        }
    }
}

static void choose_algorithms(br_ssl_engine_context *engine)
{
    static const uint16_t aes_first[] = {BR_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
                                         BR_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
                                         BR_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256};
    static const uint16_t chacha_first[] = {BR_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
                                            BR_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
                                            BR_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384};
    br_ssl_engine_set_versions(engine, BR_TLS12, BR_TLS12);
    br_ssl_engine_set_all_flags(engine,
                                BR_OPT_ENFORCE_SERVER_PREFERENCES | BR_OPT_NO_RENEGOTIATION);
    br_ssl_engine_set_ec(engine, p256_curve());
    br_ssl_engine_set_hash(engine, br_sha256_ID, &br_sha256_vtable);
    br_ssl_engine_set_hash(engine, br_sha384_ID, &br_sha384_vtable);
    br_ssl_engine_set_prf_sha256(engine, br_tls12_sha256_prf);
    br_ssl_engine_set_prf_sha384(engine, br_tls12_sha384_prf);
    br_ssl_engine_set_default_aes_gcm(engine);
    br_ssl_engine_set_default_chapol(engine);
    bool hardware_aes = engine->iaes_ctr != &br_aes_ct64_ctr_vtable;
    br_ssl_engine_set_suites(engine, hardware_aes ? aes_first : chacha_first, ARRAY_LEN(aes_first));
}

/* Made once: choosing asks the processor what it can do, which is slow in a virtual machine. */
static const br_ssl_server_context *blank_server(void)
{
    static br_ssl_server_context *blank;
    if (!blank) {
        blank = NEW(br_ssl_server_context);
        br_ssl_server_zero(blank);
        choose_algorithms(&blank->eng);
    }
    return blank;
}

/* Left to itself, BearSSL trusts RDRAND alone, and without that opens /dev/urandom, which the
 * supervisor may not. */
static void seed(br_ssl_engine_context *engine)
{
    uint8_t bytes[32];
    random_fill(bytes, sizeof bytes);
    br_ssl_engine_inject_entropy(engine, bytes, sizeof bytes);
    explicit_bzero(bytes, sizeof bytes);
    engine->rng_os_rand_done = true;
}

static struct handshake *new_handshake(const struct tls_identity *identity)
{
    struct str der = identity->certificate;
    struct handshake *handshake = mem_alloc(1, sizeof *handshake + der.len);
    memcpy(handshake->certificate_bytes, der.ptr, der.len);
    memcpy(handshake->key_bytes, identity->key, TLS_KEY_SIZE);
    handshake->certificate = (br_x509_certificate){handshake->certificate_bytes, der.len};
    handshake->key = (br_ec_private_key){BR_EC_secp256r1, handshake->key_bytes, TLS_KEY_SIZE};

    br_ssl_server_context *server = &handshake->server;
    *server = *blank_server();
    seed(&server->eng);
    br_ssl_server_set_single_ec(server, &handshake->certificate, 1, &handshake->key,
                                BR_KEYTYPE_SIGN, BR_KEYTYPE_EC, p256_curve(), p256_sign_handshake);
    size_t half = sizeof handshake->buffer / 2;
    br_ssl_engine_set_buffers_bidi(&server->eng, handshake->buffer, half, handshake->buffer + half,
                                   half);
    return handshake;
}

static void bearssl_destroy(struct stream *stream, bool aborted)
{
    (void)aborted;
    struct bearssl *tls = bearssl_of(stream);
    free_handshake(tls);
    explicit_bzero(tls, sizeof *tls);
    free(tls);
}

struct stream *tls_bearssl_stream(struct stream *transport, const struct tls_identity *identity,
                                  const char *protocol, const br_ssl_session_cache_class **sessions)
{
    static const struct stream_ops ops = {
        .establish = bearssl_establish,
        .fill = bearssl_fill,
        .send = bearssl_send,
        .finish = bearssl_finish,
        .destroy = bearssl_destroy,
    };
    struct bearssl *tls = NEW(struct bearssl);
    struct handshake *handshake = tls->handshake = new_handshake(identity);
    if (protocol) {
        handshake->protocol = tls->stream.protocol = mem_cstr(str_from(protocol));
        br_ssl_engine_set_protocol_names(&handshake->server.eng, &handshake->protocol, 1);
    }
    br_ssl_server_set_cache(&handshake->server, sessions);
    br_ssl_server_reset(&handshake->server); /* a failure shows in the engine's state */
    stream_stack(&tls->stream, &ops, transport);
    return &tls->stream;
}
