/* A proxy on the test loop, and a server that the test plays by hand. The server listens on
 * loopback, so it is reached as DOOR. In every text, "@" stands for DOOR:PORT. */
#pragma once

#include "proxy/proxy.h"
#include "tests/unit/stream_support.h"

#define DOOR "host.openshell.internal"
#define INSPECTED ", protocol: rest, access: full"
#define CONNECTED "HTTP/1.1 200 Connection established\r\n\r\n"

struct bench {
    struct proxy *proxy;
    struct ca *ca;
    uint16_t port;
    struct caller caller; /* /bin/tool, pid 7, at first */
    struct buf log;       /* the events so far, a line each */
};

extern struct bench bench;

/* The policy lets /bin/tool reach DOOR and loop.test, a name for loopback, at the server's port.
 * `fields` is the rest of that endpoint, as YAML such as INSPECTED; NULL means no rule. */
void bench_start(const char *fields);
void bench_set_policy(const char *fields);
/* The same with `more` lines of YAML after the last endpoint. */
void bench_extend_policy(const char *fields, const char *more);
/* Closes every stream that the bench handed out. */
void bench_stop(void);

/* Writes a file in the test's folder and describes it as the executable at `path`. */
struct executable bench_executable(const char *path, struct str contents);

/* The workload's end of a new connection. */
struct stream *bench_explicit(void);
struct stream *bench_captured(void);
/* The server's end of the next connection; the second gives NULL rather than wait. */
struct stream *bench_accept(void);
struct stream *bench_try_accept(void);

/* Stack TLS on a workload's or a server's end. */
struct stream *bench_tls_client(struct stream *stream, const char *name, const char *protocols);
struct stream *bench_tls_server(struct stream *stream, const char *name);

/* The test takes one of those streams over, and the bench will not close it. */
struct stream *bench_forget(struct stream *stream);

/* Closes one of those streams early. */
void bench_close(struct stream *stream);
void bench_abort(struct stream *stream);

void bench_send(struct stream *stream, const char *text);
void bench_expect(struct stream *stream, const char *text);
/* Sends it from one end, and expects it unchanged at the other. */
void bench_pass(struct stream *from, struct stream *to, const char *text);
/* Waits for the stream's end, which must be of this kind, and returns what came before it. */
struct str bench_rest(struct stream *stream, enum stream_status end);
/* Lets time pass until the proxy has no connection left. */
void bench_await_idleness(void);
/* Replaces "@". Valid until the next call. */
const char *bench_text(const char *text);

#define CHECK_LOGGED(text) CHECK_CONTAINS(buf_str(&bench.log), bench_text(text))
