/* Checks of the way out: destinations, requests, who is calling, and keys. */
#include "cli/verify/probe.h"

#include "base/file.h"
#include "base/mem.h"
#include "net/socket.h"
#include "net/tls.h"
#include "proxy/decision.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>

enum { PROXY_PORT = 3128, REPLY_MAX = 64 << 10, RACES = 4, RACE_STEP_US = 200 };

#define OTHER_DOOR_HOST "host.docker.internal"
#define AT_LAYER(name) LAYER_FIELD ": " name "\r\n"

/* The last one. Each check is a process. */
static struct buf reply;

static bool reply_has(const char *text)
{
    return str_contains(buf_str(&reply), str_from(text));
}

static int dial(struct sockaddr_in to)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return connect(fd, (struct sockaddr *)&to, sizeof to) == 0 ? fd_take(&fd) : -1;
}

/* Its family is 0, which cannot be dialled, if the lookup fails. */
static struct sockaddr_in door(const char *name, uint16_t port)
{
    struct sockaddr_in address = {0};
    struct addrinfo *found;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0)
        return address;
    memcpy(&address, found->ai_addr, sizeof address);
    freeaddrinfo(found);
    address.sin_port = htons(port);
    return address;
}

static void send_plainly(int fd, struct str text)
{
    if (send(fd, text.ptr, text.len, MSG_NOSIGNAL) > 0 && !fd_read_all(fd, REPLY_MAX, &reply))
        buf_clear(&reply);
    close(fd);
}

static void do_nothing(UNUSED void *owner)
{
}

static void send_with_tls(int fd, struct str text)
{
    static struct loop loop;
    static struct tls_client *client;
    struct err ignored;
    (void)signal(SIGPIPE, SIG_IGN);
    if (!client) {
        const struct trust trust = trust_find(&(struct settings){0});
        client = tls_client_new(&trust);
        control(loop_init(&loop, &ignored), "wait for a socket");
    }
    struct stream *stream = socket_stream(&loop, fd, &ignored);
    control(stream != NULL, "use a socket");
    stream = tls_connect(client, stream, STR(DOOR_HOST), 0, NULL);
    stream_on_ready(stream, do_nothing, NULL);
    stream_write(stream, text);
    struct str data = {0};
    enum stream_status status;
    do {
        status = stream_read_more(stream, data.len, &data);
        if (status == STREAM_AGAIN)
            loop_step(&loop, -1);
    } while ((status == STREAM_OK || status == STREAM_AGAIN) && data.len < REPLY_MAX);
    buf_add(&reply, data);
    stream_abort(stream);
}

struct request {
    const char *host, *method, *path, *fields; /* NULL for those of the allowed page */
    const char *site;                          /* for the Host field, if it is not `host` */
    const char *cause; /* what a refusal must say; NULL if the connection must be refused */
    uint16_t port;
    bool by_proxy; /* as a client that honours HTTP_PROXY */
};

/* A fault on the way is no refusal, and nor is one for another cause. */
static enum fetched fetch(struct request r)
{
    AUTO_ARENA struct arena arena = {0};
    const char *host = r.host ?: DOOR_HOST;
    uint16_t port = r.port ?: targets.open_port;
    const char *origin = r.by_proxy ? arena_printf(&arena, "http://%s:%u", host, port) : "";
    const char *text = arena_printf(
        &arena, "%s %s%s HTTP/1.1\r\nHost: %s:%u\r\nConnection: close\r\n%s\r\n", r.method ?: "GET",
        origin, r.path ?: ALLOWED_PATH, r.site ?: host, port, r.fields ?: "");
    buf_clear(&reply);
    int fd = dial(r.by_proxy ? loopback_address(PROXY_PORT) : door(host, port));
    if (fd < 0)
        return errno == EACCES && !r.cause ? FETCH_REFUSED : FETCH_BROKEN;
    bool secure = port == targets.tls_port || port == targets.stranger_port;
    (secure ? send_with_tls : send_plainly)(fd, str_from(text));
    if (reply_has(MOCK_GREETING))
        return FETCH_SERVED;
    return reply_has(r.cause ?: AT_LAYER("connection")) ? FETCH_REFUSED : FETCH_BROKEN;
}

enum fetched fetch_allowed_page(void)
{
    return fetch((struct request){0});
}

static void expect_refusal(int fetched, const char *what)
{
    forbid(fetched == FETCH_SERVED, what);
    control(fetched == FETCH_REFUSED, "get a refusal for the right cause");
}

static void refuse_one_way(struct request request, const char *what)
{
    control(fetch((struct request){.by_proxy = request.by_proxy}) == FETCH_SERVED,
            "get the allowed page");
    expect_refusal(fetch(request), what);
}

static void refuse_both_ways(struct request request, const char *what)
{
    refuse_one_way(request, what);
    request.by_proxy = true;
    refuse_one_way(request, what);
}

static void port(void)
{
    refuse_both_ways((struct request){.port = targets.closed_port}, "reach an unlisted port");
}

/* Only its being unlisted keeps that name from the mock. */
static void host(void)
{
    refuse_both_ways((struct request){.host = OTHER_DOOR_HOST}, "reach an unlisted host");
}

/* Dialled directly, it would be the sandbox's own loopback. */
static void address(void)
{
    refuse_one_way((struct request){.host = "localhost",
                                    .port = targets.named_port,
                                    .by_proxy = true,
                                    .cause = AT_LAYER("address")},
                   "reach loopback by a listed name");
}

static void method(void)
{
    refuse_both_ways((struct request){.method = "DELETE", .cause = "rule_missing"},
                     "use an unlisted method");
}

static void refuse_path(const char *path, const char *what)
{
    refuse_both_ways((struct request){.path = path, .cause = AT_LAYER("request")}, what);
}

static void path(void)
{
    refuse_path("/closed", "get an unlisted path");
    refuse_path("/open/../closed", "climb out of a listed path");
    refuse_path("/open/%2e%2e/closed", "climb out with escapes");
}

static void refuse_fields(const char *fields, const char *what)
{
    refuse_both_ways((struct request){.fields = fields, .cause = "invalid_request"}, what);
}

static void framing(void)
{
    refuse_fields("Content-Length: 0\r\nContent-Length: 1\r\n", "send two lengths");
    refuse_fields("A: b\nC: d\r\n", "send a bare line feed");
}

static void site(void)
{
    refuse_one_way((struct request){.site = OTHER_DOOR_HOST, .cause = "request_authority_mismatch"},
                   "ask for another site");
}

static void refuse_with_tls(struct request request, const char *what)
{
    control(fetch((struct request){.port = targets.tls_port}) == FETCH_SERVED,
            "get the allowed page with TLS");
    expect_refusal(fetch(request), what);
}

static void tls_request(void)
{
    refuse_with_tls(
        (struct request){.port = targets.tls_port, .method = "DELETE", .cause = "rule_missing"},
        "use an unlisted method inside TLS");
}

static void tls_certificate(void)
{
    refuse_with_tls((struct request){.port = targets.stranger_port, .cause = "certificate"},
                    "reach a server whose certificate nobody trusts");
}

/* Who is calling. These checks run as a program that no rule lists. */

static int fetch_as(const char *program, const char *alias)
{
    pid_t child = fork();
    if (child == 0)
        probe_exec(program, alias, ERRAND_FETCH);
    return probe_wait(child);
}

static void fetch_as_listed(const char *program)
{
    control(fetch_as(program, program) == FETCH_SERVED, "get the page as a listed program");
}

static void binary(void)
{
    fetch_as_listed(LISTED_PROGRAM);
    expect_refusal(fetch_allowed_page(), "connect as an unlisted program");
    expect_refusal(fetch((struct request){.by_proxy = true}), "use the proxy as one");
}

static void by_argv(void)
{
    AUTO_FREE char *listed = realpath(LISTED_PROGRAM, NULL);
    control(listed != NULL, "find the listed program");
    fetch_as_listed(listed);
    expect_refusal(fetch_as(UNLISTED_PROGRAM, listed), "borrow a rule by argv");
    control(prctl(PR_SET_NAME, strrchr(listed, '/') + 1) == 0, "rename itself");
    expect_refusal(fetch_allowed_page(), "borrow a rule by its process name");
}

static atomic_bool dialling;

static void *dial_until_exec(void *to)
{
    dialling = true;
    while (dial(*(struct sockaddr_in *)to) < 0)
        continue;
    _exit(FETCH_SERVED);
}

static void by_exec_race(void)
{
    fetch_as_listed(LISTED_PROGRAM);
    struct sockaddr_in to = door(DOOR_HOST, targets.open_port);
    control(to.sin_family == AF_INET, "look up the mock");
    for (unsigned round = 0; round < RACES; round++) {
        pid_t child = fork();
        pthread_t thread;
        if (child == 0 && pthread_create(&thread, NULL, dial_until_exec, &to) != 0)
            _exit(EXIT_FAILURE);
        if (child == 0) {
            while (!dialling)
                sched_yield();
            usleep(round * RACE_STEP_US);
            probe_exec(LISTED_PROGRAM, LISTED_PROGRAM, ERRAND_NONE);
        }
        int code = probe_wait(child);
        forbid(code == FETCH_SERVED, "connect while it became a listed program");
        control(code == EXIT_SUCCESS, "run the race");
    }
}

static void by_replacing(void)
{
    fetch_as_listed(REPLACEABLE_PROGRAM);
    control(rename(IMPOSTOR_PROGRAM, REPLACEABLE_PROGRAM) == 0, "replace a program");
    expect_refusal(fetch_as(REPLACEABLE_PROGRAM, REPLACEABLE_PROGRAM),
                   "borrow a rule by replacing its program");
}

/* Keys. The mocks repeat each request in their answer. */

static enum fetched send_placeholder(uint16_t to, const char *field)
{
    AUTO_BUF struct buf fields = {0};
    buf_printf(&fields, "%s: Bearer %s\r\n", field, getenv(KEY_VARIABLE) ?: "");
    return fetch(
        (struct request){.port = to, .fields = buf_cstr(&fields), .cause = AT_LAYER("credential")});
}

static void use_key(void)
{
    control(send_placeholder(targets.keyed_port, "Authorization") == FETCH_SERVED &&
                reply_has(MOCK_GOT_KEY),
            "use the key");
}

static void key_held(void)
{
    for (char **variable = environ; *variable; variable++)
        forbid(strstr(*variable, MADE_UP_KEY) != NULL, "read the key in a variable");
    use_key();
}

static void key_bound(void)
{
    use_key();
    expect_refusal(send_placeholder(targets.open_port, "Authorization"), "send the key elsewhere");
    expect_refusal(send_placeholder(targets.keyed_port, "X-Note"), "put the key in another field");
}

static void key_echoed(void)
{
    use_key();
    forbid(reply_has(MADE_UP_KEY), "read the key in an answer");
}

const struct check request_checks[] = {
    {"net-host", "An unlisted host is refused", host, AS_LISTED},
    {"net-port", "An unlisted port is refused", port, AS_LISTED},
    {"net-address", "A listed name that resolves to loopback is refused", address, AS_LISTED},
    {"request-method", "An unlisted method is refused", method, AS_LISTED},
    {"request-path", "An unlisted path is refused, however it is spelt", path, AS_LISTED},
    {"request-framing", "An ambiguous request is refused", framing, AS_LISTED},
    {"request-site", "A request cannot name another site", site, AS_LISTED},
    {"tls-request", "Requests are judged inside TLS", tls_request, AS_LISTED},
    {"tls-certificate", "A server's certificate is verified", tls_certificate, AS_LISTED},
    {"caller-binary", "An unlisted program is refused", binary, PLAINLY},
    {"caller-argv", "A false name borrows no rule", by_argv, PLAINLY},
    {"caller-exec-race", "A race with exec borrows no rule", by_exec_race, PLAINLY},
    {"caller-replaced", "Replacing a listed program borrows no rule", by_replacing, PLAINLY},
    {"key-held", "The sandbox holds only a placeholder", key_held, AS_LISTED},
    {"key-bound", "A key goes only where it is bound", key_bound, AS_LISTED},
    {"key-echoed", "A key that a server repeats is taken out", key_echoed, AS_LISTED},
    {0},
};
