/* Connected streams on loopback, and ways to drive them that run the loop until they succeed. */
#pragma once

#include "base/address.h"
#include "base/buf.h"
#include "base/loop.h"
#include "net/stream.h"

/* Runs the loop until the condition holds. The harness's time limit ends a test that hangs. */
#define RUN_UNTIL(...) \
    while (!(__VA_ARGS__)) \
    loop_step(test_loop(), 10)

struct stream_pair {
    struct stream *near, *far;
};

/* Made on first use, and never freed. */
struct loop *test_loop(void);

/* As if all the time in the world had passed. */
void test_expire_timers(void);

struct address test_address(const char *text);

/* A socket bound to `host`, a loopback address, at *port or if that is 0 at a free one. */
int test_bind(int type, const char *host, uint16_t *port);

/* The two ends of a TCP connection, as descriptors or as streams. */
void test_tcp_pair(int fds[2]);
struct stream_pair test_stream_pair(void);
/* Once full, these stay full until the peer reads. TCP finds more room when a late ACK comes. */
struct stream_pair test_unix_pair(void);

/* Waits for exactly these bytes. */
void test_expect(struct stream *stream, const char *text);

/* Appends all input to `into` and returns how it ended. */
enum stream_status test_drain(struct stream *stream, struct buf *into);

/* Sends `size` random bytes in pieces of random sizes, driven by callbacks alone so that a missed
 * one hangs, then shuts `from` down. Checks that `to` gets the same bytes and a clean end. */
void test_transfer(struct stream *from, struct stream *to, size_t size);

/* Writes `unit`, or zeros if it is empty, until nothing takes more. Fails if that never comes. */
void test_fill_buffers(struct stream *stream, struct str unit);

/* Aborts both, and lets the loop free them. */
void test_release(struct stream_pair pair);
