#include "tests/unit/proxy_support.h"

#include "base/file.h"
#include "base/mem.h"
#include "net/socket.h"
#include "proxy/shared.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct bench bench;

static struct {
    struct arena arena;
    struct worker worker;
    struct resolver *resolver;
    struct tls_client *tls_client;
    struct tls_server *tls_server;
    struct executable tool;
    struct stream *streams[32];
    size_t file_count;
    struct buf text, rest;
    int listener;
    struct err err;
} own;

static void record(struct event_sink *sink, const struct event *event)
{
    (void)sink;
    event_format(event, &bench.log);
    buf_add_char(&bench.log, '\n');
}

static const char *write_file(struct str contents)
{
    const char *path = arena_printf(&own.arena, "%s/%zu", check_tmpdir(), own.file_count++);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);
    CHECK_INT(write(fd, contents.ptr, contents.len), contents.len);
    return path;
}

struct executable bench_executable(const char *path, struct str contents)
{
    struct executable executable = {str_from(path), .fd = open(write_file(contents), O_RDONLY)};
    struct stat status;
    CHECK(fstat(executable.fd, &status) == 0);
    executable.identity = file_identity_of(&status);
    return executable;
}

static struct gates *compile(const char *fields, const char *more)
{
    const char *text = "version: 1\n";
    if (fields)
        text = arena_printf(&own.arena,
                            "version: 1\nnetwork_policies:\n  local:\n"
                            "    binaries: [{path: /bin/tool}]\n    endpoints:\n"
                            "      - {host: " DOOR ", port: %u%s}\n"
                            "      - {host: loop.test, port: %u%s}\n%s",
                            bench.port, fields, bench.port, fields, more);
    AUTO_POLICY const struct policy *policy = NULL;
    if (!policy_parse("policy.yaml", str_from(text), &policy, &own.err))
        FAIL("%s", own.err.text);
    return gates_compile(policy, NULL, 0);
}

void bench_start(const char *fields)
{
    static struct event_sink sink = {record};
    own.listener = test_bind(SOCK_STREAM, "127.0.0.1", &bench.port);
    CHECK(listen(own.listener, 64) == 0 && fd_set_nonblocking(own.listener));
    CHECK(worker_init(&own.worker, test_loop(), &own.err));
    own.resolver =
        resolver_new(test_loop(), write_file(STR("127.0.0.1 loop.test\n")), write_file(STR("")));
    own.tool = bench_executable("/bin/tool", STR("tool"));
    bench.caller = (struct caller){7, &own.tool, 1};
    bench.ca = ca_new(time(NULL), &own.err);
    struct proxy_config config = {
        .loop = test_loop(),
        .worker = &own.worker,
        .resolver = own.resolver,
        .ca = bench.ca,
        .trust.file = write_file(ca_pem(bench.ca)),
        .gates = compile(fields, ""),
        .events = &sink,
    };
    bench.proxy = proxy_new(&config);
    gates_release(config.gates);
    own.tls_client = tls_client_new(&config.trust);
    own.tls_server = tls_server_new();
}

void bench_set_policy(const char *fields)
{
    bench_extend_policy(fields, "");
}

void bench_extend_policy(const char *fields, const char *more)
{
    struct gates *gates = compile(fields, more);
    proxy_set_policy(bench.proxy, gates);
    gates_release(gates);
}

void bench_stop(void)
{
    for (size_t i = 0; i < ARRAY_LEN(own.streams); i++)
        stream_abort(own.streams[i]);
    proxy_free(bench.proxy);
    for (int i = 0; i < 10; i++)
        loop_step(test_loop(), 0);
    tls_client_free(own.tls_client);
    tls_server_free(own.tls_server);
    resolver_free(own.resolver);
    worker_free(&own.worker);
    ca_free(bench.ca);
}

static struct stream *keep(struct stream *stream)
{
    size_t i = 0;
    while (i < ARRAY_LEN(own.streams) && own.streams[i])
        i++;
    CHECK(stream && i < ARRAY_LEN(own.streams));
    return own.streams[i] = stream;
}

struct stream *bench_forget(struct stream *stream)
{
    for (size_t i = 0; i < ARRAY_LEN(own.streams); i++)
        if (own.streams[i] == stream)
            own.streams[i] = NULL;
    return stream;
}

struct stream *bench_explicit(void)
{
    struct stream_pair pair = test_stream_pair();
    proxy_accept_explicit(bench.proxy, pair.far, &bench.caller);
    return keep(pair.near);
}

struct stream *bench_captured(void)
{
    struct stream_pair pair = test_stream_pair();
    proxy_accept_captured(bench.proxy, pair.far, &bench.caller, STR(DOOR), bench.port);
    return keep(pair.near);
}

struct stream *bench_try_accept(void)
{
    int fd = accept(own.listener, NULL, NULL);
    return fd < 0 ? NULL : keep(socket_stream(test_loop(), fd, &own.err));
}

struct stream *bench_accept(void)
{
    struct stream *stream;
    RUN_UNTIL((stream = bench_try_accept()));
    return stream;
}

struct stream *bench_tls_client(struct stream *stream, const char *name, const char *protocols)
{
    return keep(tls_connect(own.tls_client, bench_forget(stream), str_from(name), 1, protocols));
}

struct stream *bench_tls_server(struct stream *stream, const char *name)
{
    struct str input = {0};
    struct tls_hello hello;
    RUN_UNTIL(stream_read_more(stream, input.len, &input) == STREAM_OK &&
              tls_hello_read(input, &hello) == TLS_HELLO_OK);
    return keep(tls_accept(own.tls_server, bench_forget(stream), &hello,
                           ca_identity(bench.ca, str_from(name), time(NULL), &own.err),
                           tls_hello_choose(&hello, TLS_ALPN_HTTP1 | TLS_ALPN_HTTP2)));
}

void bench_close(struct stream *stream)
{
    stream_close(bench_forget(stream));
}

void bench_abort(struct stream *stream)
{
    stream_abort(bench_forget(stream));
}

const char *bench_text(const char *text)
{
    own.text.len = 0;
    for (; *text; text++) {
        if (*text == '@')
            buf_printf(&own.text, DOOR ":%u", bench.port);
        else
            buf_add_char(&own.text, *text);
    }
    return buf_cstr(&own.text);
}

void bench_send(struct stream *stream, const char *text)
{
    stream_write(stream, str_from(bench_text(text)));
}

void bench_expect(struct stream *stream, const char *text)
{
    test_expect(stream, bench_text(text));
}

void bench_pass(struct stream *from, struct stream *to, const char *text)
{
    bench_send(from, text);
    bench_expect(to, text);
}

struct str bench_rest(struct stream *stream, enum stream_status end)
{
    own.rest.len = 0;
    CHECK_INT(test_drain(stream, &own.rest), end);
    return buf_str(&own.rest);
}

void bench_await_idleness(void)
{
    for (; bench.proxy->clients.count > 0; loop_step(test_loop(), 10))
        test_expire_timers();
}
