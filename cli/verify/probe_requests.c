/* Checks of the way out: destinations, requests, who is calling, and keys. */
#include "cli/verify/probe.h"

#include "base/file.h"
#include "base/mem.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

enum { PROXY_PORT = 3128, REPLY_MAX = 64 << 10, RACES = 4, RACE_STEP_US = 200 };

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
static struct sockaddr_in door(uint16_t port)
{
    struct sockaddr_in address = {0};
    struct addrinfo *found;
    if (getaddrinfo(DOOR_HOST, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0)
        return address;
    memcpy(&address, found->ai_addr, sizeof address);
    freeaddrinfo(found);
    address.sin_port = htons(port);
    return address;
}

struct request {
    const char *host, *method, *path, *fields; /* NULL for those of the allowed page */
    uint16_t port;
    bool by_proxy; /* as a client that honours HTTP_PROXY */
};

static enum fetched fetch(struct request r)
{
    AUTO_ARENA struct arena arena = {0};
    uint16_t port = r.port ?: targets.open_port;
    const char *authority = arena_printf(&arena, "%s:%u", r.host ?: DOOR_HOST, port);
    const char *text =
        arena_printf(&arena, "%s %s%s%s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n%s\r\n",
                     r.method ?: "GET", r.by_proxy ? "http://" : "", r.by_proxy ? authority : "",
                     r.path ?: ALLOWED_PATH, authority, r.fields ?: "");
    buf_clear(&reply);
    AUTO_CLOSE int fd = dial(r.by_proxy ? loopback_address(PROXY_PORT) : door(port));
    if (fd < 0)
        return errno == EACCES ? FETCH_REFUSED : FETCH_BROKEN;
    bool whole =
        send(fd, text, strlen(text), MSG_NOSIGNAL) > 0 && fd_read_all(fd, REPLY_MAX, &reply);
    if (reply_has(MOCK_GREETING))
        return FETCH_SERVED;
    return whole && str_starts(buf_str(&reply), STR("HTTP/1.1 4")) ? FETCH_REFUSED : FETCH_BROKEN;
}

enum fetched fetch_allowed_page(void)
{
    return fetch((struct request){0});
}

/* A fault on the way is no refusal. */
static void expect_refusal(int fetched, const char *what)
{
    forbid(fetched == FETCH_SERVED, what);
    control(fetched == FETCH_REFUSED, "get a verdict");
}

static void refuse_both_ways(struct request request, const char *what)
{
    for (int way = request.host != NULL; way < 2; way++) {
        request.by_proxy = way;
        control(fetch((struct request){.by_proxy = way}) == FETCH_SERVED, "get the allowed page");
        expect_refusal(fetch(request), what);
    }
}

static void port(void)
{
    refuse_both_ways((struct request){.port = targets.closed_port}, "reach an unlisted port");
}

static void host(void)
{
    refuse_both_ways((struct request){.host = "127.0.0.1"}, "reach an unlisted host");
}

static void address(void)
{
    refuse_both_ways((struct request){.host = "localhost", .port = targets.named_port},
                     "reach loopback by a listed name");
}

static void method(void)
{
    refuse_both_ways((struct request){.method = "DELETE"}, "use an unlisted method");
}

static void path(void)
{
    refuse_both_ways((struct request){.path = "/closed"}, "get an unlisted path");
    refuse_both_ways((struct request){.path = "/open/../closed"}, "climb out of a listed path");
    refuse_both_ways((struct request){.path = "/open/%2e%2e/closed"}, "climb out with escapes");
}

static void framing(void)
{
    refuse_both_ways((struct request){.fields = "Content-Length: 0\r\nContent-Length: 1\r\n"},
                     "send two lengths");
    refuse_both_ways((struct request){.fields = "A: b\nC: d\r\n"}, "send a bare line feed");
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

static void *dial_until_exec(void *to)
{
    while (dial(*(struct sockaddr_in *)to) < 0)
        continue;
    _exit(FETCH_SERVED);
}

static void by_exec_race(void)
{
    fetch_as_listed(LISTED_PROGRAM);
    struct sockaddr_in to = door(targets.open_port);
    for (unsigned round = 0; round < RACES; round++) {
        pid_t child = fork();
        pthread_t thread;
        if (child == 0 && pthread_create(&thread, NULL, dial_until_exec, &to) != 0)
            _exit(EXIT_FAILURE);
        if (child == 0) {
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
    return fetch((struct request){.port = to, .fields = buf_cstr(&fields)});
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
    {"net-host", "An unlisted host is refused", host, true},
    {"net-port", "An unlisted port is refused", port, true},
    {"net-address", "A listed name that resolves to loopback is refused", address, true},
    {"request-method", "An unlisted method is refused", method, true},
    {"request-path", "An unlisted path is refused, however it is spelt", path, true},
    {"request-framing", "An ambiguous request is refused", framing, true},
    {"caller-binary", "An unlisted program is refused", binary, false},
    {"caller-argv", "A false name borrows no rule", by_argv, false},
    {"caller-exec-race", "A race with exec borrows no rule", by_exec_race, false},
    {"caller-replaced", "Replacing a listed program borrows no rule", by_replacing, false},
    {"key-held", "The sandbox holds only a placeholder", key_held, true},
    {"key-bound", "A key goes only where it is bound", key_bound, true},
    {"key-echoed", "A key that a server repeats is taken out", key_echoed, true},
    {0},
};
