#include "net/passage.h"

#include "base/encode.h"
#include "net/http1.h"
#include "net/socks.h"

enum { MOST_ADDRESSES_ASKED = 4 };

enum stage { AT_RESPONSE, AT_METHOD, AT_LOGIN, AT_REPLY };
enum step { STEP_WAIT, STEP_NEXT, STEP_OPEN, STEP_REFUSED, STEP_FAILED };

struct passage {
    struct passage_request request;
    dial_done *done;
    void *owner;
    struct arena arena;
    struct company_proxy proxy;
    struct address addresses[MOST_ADDRESSES_ASKED];
    size_t count, next;

    struct lookup *lookup;
    struct dial *dial;
    struct stream *stream;
    enum stage stage;
    size_t seen;
    struct timer deadline;
    struct err err;
};

void passage_cancel(struct passage *self)
{
    if (!self)
        return;
    lookup_cancel(self->lookup);
    dial_cancel(self->dial);
    stream_abort(self->stream);
    timer_stop(self->request.loop, &self->deadline);
    arena_wipe(&self->arena);
    free(self);
}

static void give_up(struct passage *self, const char *cause)
{
    if (!self->proxy.problem)
        cause = arena_printf(&self->arena, "the company proxy %.*s:%u: %s",
                             STR_ARG(self->proxy.host), self->proxy.port, cause);
    self->done(self->owner, NULL, NULL, cause);
    passage_cancel(self);
}

static void time_out(struct timer *timer)
{
    struct passage *self = CONTAINER_OF(timer, struct passage, deadline);
    give_up(self, self->proxy.problem ? self->proxy.problem : "it did not answer in time");
}

/* ---- What the proxy is told ---- */

static void write_connect(struct passage *self, struct buf *out)
{
    char text[ADDRESS_TEXT_SIZE];
    struct str host = self->proxy.by_name
                          ? self->request.to.host
                          : str_from(address_format(&self->addresses[self->next], text));
    const char *authority = arena_printf(&self->arena, str_has(host, ':') ? "[%.*s]:%u" : "%.*s:%u",
                                         STR_ARG(host), self->request.to.port);
    buf_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    if (self->proxy.user.len || self->proxy.password.len) {
        buf_add(out, STR("Proxy-Authorization: Basic "));
        base64_encode(out,
                      str_from(arena_printf(&self->arena, "%.*s:%.*s", STR_ARG(self->proxy.user),
                                            STR_ARG(self->proxy.password))));
        buf_add(out, STR("\r\n"));
    }
    buf_add(out, STR("\r\n"));
}

/* Sends what the stage waits for an answer to. */
static enum step enter(struct passage *self, enum stage stage)
{
    AUTO_BUF struct buf out = {.secret = true};
    struct socks_message request = {SOCKS_CONNECT, .address = self->addresses[self->next],
                                    .port = self->request.to.port};
    if (self->proxy.by_name)
        request.name = self->request.to.host;
    if (stage == AT_RESPONSE)
        write_connect(self, &out);
    else if (stage == AT_METHOD)
        buf_add(&out, self->proxy.user.len ? STR("\5\2\0\2") : STR("\5\1\0"));
    else if (stage == AT_LOGIN)
        socks_write_password(&out, self->proxy.user, self->proxy.password);
    else
        socks_write_message(&out, &request);
    stream_write_secret(self->stream, buf_str(&out));
    self->stage = stage;
    return STEP_NEXT;
}

/* ---- What it answers. None of its words are repeated, as they could quote the password. ---- */

static enum step refuse_login(struct passage *self)
{
    err_set(&self->err, "it %s; write its URL like http://USER:PASSWORD@HOST:PORT",
            self->proxy.user.len ? "refused the user name and password" : "wants a password");
    return STEP_FAILED;
}

static enum step babble(struct passage *self)
{
    err_set(&self->err, "it does not answer in %s; check the scheme and port of its URL",
            self->stage == AT_RESPONSE ? "HTTP" : "SOCKS5");
    return STEP_FAILED;
}

static enum step refuse(struct passage *self, const char *answer)
{
    uint16_t port = self->request.to.port;
    const char *rest = port == 443 ? ""
                                   : arena_printf(&self->arena,
                                                  "; it must allow tunnels to port %u, unless the "
                                                  "host is in NO_PROXY or upstream_no_proxy",
                                                  port);
    err_set(&self->err, "it answered %s%s%s", answer, rest,
            self->proxy.by_name ? "" : "; " PASSAGE_NAME_REMEDY);
    return STEP_REFUSED;
}

static enum step read_response(struct passage *self, struct str *in)
{
    AUTO_FREE struct http_head *head = NEW(struct http_head);
    enum http1_status status = http1_read_response(in, self->seen, true, head, &self->err);
    if (status != HTTP1_DONE)
        return status == HTTP1_PARTIAL ? STEP_WAIT : babble(self);
    if (head->status < 300)
        return head->status < 200 ? STEP_NEXT : STEP_OPEN;
    return head->status == 407 ? refuse_login(self)
                               : refuse(self, arena_printf(&self->arena, "%u", head->status));
}

static enum step read_socks(struct passage *self, struct str *in)
{
    if (self->stage == AT_REPLY) {
        struct socks_message reply;
        enum socks_status status = socks_read_message(in, &reply);
        if (status != SOCKS_DONE)
            return status == SOCKS_PARTIAL ? STEP_WAIT : babble(self);
        return reply.code
                   ? refuse(self, arena_printf(&self->arena, "'%s'", socks_reply_text(reply.code)))
                   : STEP_OPEN;
    }
    if (in->len < 2)
        return STEP_WAIT;
    char version = in->ptr[0], choice = in->ptr[1];
    *in = str_skip(*in, 2);
    if (self->stage == AT_METHOD && version != SOCKS_VERSION)
        return babble(self);
    if (choice == 0)
        return enter(self, AT_REPLY);
    bool may_log_in = self->stage == AT_METHOD && choice == SOCKS_PASSWORD && self->proxy.user.len;
    return may_log_in ? enter(self, AT_LOGIN) : refuse_login(self);
}

static void find_proxy(struct passage *self);

static void conclude(struct passage *self, enum step step)
{
    struct stream *stream = self->stream;
    self->stream = NULL;
    if (step == STEP_OPEN) {
        stream_on_ready(stream, NULL, NULL);
        self->done(self->owner, stream, &self->addresses[self->next], NULL);
        passage_cancel(self);
        return;
    }
    stream_abort(stream);
    if (step == STEP_REFUSED && !self->proxy.by_name && ++self->next < self->count)
        find_proxy(self);
    else
        give_up(self, self->err.text);
}

static void readable(void *owner)
{
    struct passage *self = owner;
    enum step step = STEP_WAIT;
    while (step <= STEP_NEXT) {
        struct str input;
        enum stream_status status = stream_read_more(self->stream, self->seen, &input);
        if (status == STREAM_AGAIN)
            return;
        if (status != STREAM_OK) {
            const char *cause = stream_error(self->stream);
            err_set(&self->err, "%s", cause ? cause : "it hung up; check the scheme of its URL");
            step = STEP_FAILED;
            break;
        }
        struct str rest = input;
        step = self->stage == AT_RESPONSE ? read_response(self, &rest) : read_socks(self, &rest);
        self->seen = step == STEP_WAIT ? input.len : 0;
        stream_consume(self->stream, input.len - rest.len);
    }
    conclude(self, step);
}

/* ---- Getting there ---- */

static void reached_proxy(void *owner, struct stream *stream, const struct address *address,
                          const char *error)
{
    (void)address;
    struct passage *self = owner;
    self->dial = NULL;
    if (!stream) {
        give_up(self, error);
        return;
    }
    if (self->proxy.kind == COMPANY_HTTPS)
        stream = tls_connect(self->request.tls, stream, self->proxy.host, self->proxy.port, NULL);
    self->stream = stream;
    stream_on_ready(stream, readable, self);
    enter(self, self->proxy.kind == COMPANY_SOCKS ? AT_METHOD : AT_RESPONSE);
    readable(self);
}

static void found_proxy(void *owner, const struct address *addresses, size_t count,
                        const char *error)
{
    struct passage *self = owner;
    self->lookup = NULL;
    if (count)
        self->dial = dial_start(self->request.loop, addresses, count, self->proxy.port,
                                self->request.timeout_ms, reached_proxy, self);
    else
        give_up(self, arena_printf(&self->arena, "%s; give its full name or its address", error));
}

static void find_proxy(struct passage *self)
{
    self->lookup = resolver_lookup(self->request.resolver, self->proxy.host, found_proxy, self);
}

static void reached_server(void *owner, struct stream *stream, const struct address *address,
                           const char *error)
{
    struct passage *self = owner;
    self->dial = NULL;
    self->done(self->owner, stream, address, error);
    passage_cancel(self);
}

/* IPv4 goes first, as whether the proxy has IPv6 cannot be known here. */
static void keep_addresses(struct passage *self, const struct destination *to)
{
    for (int v4 = 1; v4 >= 0; v4--)
        for (size_t i = 0; i < to->address_count && self->count < MOST_ADDRESSES_ASKED; i++)
            if (address_is_v4(&to->addresses[i]) == v4)
                self->addresses[self->count++] = to->addresses[i];
}

static void keep_proxy(struct passage *self, struct company_proxy proxy)
{
    struct arena *arena = &self->arena;
    struct str host = self->request.to.host = arena_str(arena, self->request.to.host);
    struct address literal;
    proxy.host = arena_str(arena, proxy.host);
    proxy.user = arena_str(arena, proxy.user);
    proxy.password = arena_str(arena, proxy.password);
    proxy.by_name &= host.len <= SOCKS_TEXT_MAX && !address_parse(host, &literal);
    if (proxy.problem)
        proxy.problem = arena_cstr(arena, str_from(proxy.problem));
    else if (!proxy.by_name && !self->count)
        proxy.problem = "there is no address to connect to; " PASSAGE_NAME_REMEDY;
    self->proxy = proxy;
}

struct passage *passage_start(const struct passage_request *request, dial_done *done, void *owner)
{
    struct passage *self = NEW(struct passage);
    const struct destination *to = &request->to;
    self->request = *request;
    self->done = done;
    self->owner = owner;
    if (!request->proxy) {
        self->dial = dial_start(request->loop, to->addresses, to->address_count, to->port,
                                request->timeout_ms, reached_server, self);
        return self;
    }
    keep_addresses(self, to);
    keep_proxy(self, *request->proxy);
    self->deadline.fire = time_out;
    timer_start(request->loop, &self->deadline, self->proxy.problem ? 0 : request->timeout_ms);
    if (!self->proxy.problem)
        find_proxy(self);
    return self;
}
