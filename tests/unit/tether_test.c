#include "base/file.h"
#include "drivers/carrier/tether_flow.h"
#include "net/pipes.h"
#include "net/socket.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { OUTER, INNER, NEVER_MS = 3600 * 1000, GREETING = sizeof(struct tether_greeting) };

/* A tether, and the program at its descriptor. */
struct side {
    struct tether *tether;
    int fd;
    struct buf unsent, got;
    size_t sent;
    bool ends, stalled, saw_end, ended;
    int attached, broken;
    enum tether_end how;
    struct err why;
};

/* The network. It is cut once either direction has used up its allowance. */
struct wire_between {
    int fds[2];
    size_t allowance[2];
    bool silent;
};

static struct side sides[2];
static struct wire_between between;
static struct tether_token token;
static struct err err;

static void on_attached(void *owner)
{
    ((struct side *)owner)->attached++;
}

static void on_broken(void *owner, const char *why)
{
    struct side *side = owner;
    side->broken++;
    err_set(&side->why, "%s", why);
}

static void on_ended(void *owner, enum tether_end how)
{
    struct side *side = owner;
    CHECK(!side->ended);
    side->ended = true;
    side->how = how;
    tether_free(side->tether);
    side->tether = NULL;
}

static void make_pair(int ends[2])
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
}

/* Time passes only by test_expire_timers(), or by a grace time that is short. */
static void open_sides(uint64_t grace_ms)
{
    static const struct tether_handler handler = {on_attached, on_broken, on_ended};
    CHECK(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    token = tether_token_new();
    struct digest_text digest = tether_token_digest(&token);
    between = (struct wire_between){.fds = {-1, -1}};
    for (int i = OUTER; i <= INNER; i++) {
        int ends[2];
        make_pair(ends);
        struct tether_config config = {test_loop(), ends[0],   i == OUTER ? &token : NULL,
                                       digest.text, grace_ms,  NEVER_MS,
                                       &handler,    &sides[i], 0};
        sides[i] = (struct side){.tether = tether_open(&config, &err), .fd = ends[1]};
        CHECK(sides[i].tether);
    }
}

static void cut(void)
{
    fd_close(&between.fds[OUTER]);
    fd_close(&between.fds[INNER]);
}

static void close_sides(void)
{
    cut();
    for (int i = OUTER; i <= INNER; i++) {
        tether_free(sides[i].tether);
        fd_close(&sides[i].fd);
        buf_free(&sides[i].unsent);
        buf_free(&sides[i].got);
    }
    loop_step(test_loop(), 0);
}

/* Returns the far end of a new carrier, which is of the kind that the side really gets. */
static int attach(int side)
{
    int ends[2];
    make_pair(ends);
    struct stream *carrier =
        side == OUTER ? socket_stream(test_loop(), ends[0], &err)
                      : pipes_stream(test_loop(), (struct pipes){ends[0], dup(ends[0]), -1}, &err);
    if (sides[side].tether)
        tether_attach(sides[side].tether, carrier);
    else
        stream_abort(carrier);
    return ends[1];
}

static void join(size_t outward, size_t inward)
{
    between = (struct wire_between){.fds = {attach(OUTER), attach(INNER)},
                                    .allowance = {[OUTER] = inward, [INNER] = outward}};
}

static void carry(int from)
{
    static char bytes[100000];
    size_t *allowance = &between.allowance[from];
    if (between.fds[from] < 0 || between.silent)
        return;
    size_t most = 1 + check_random_below(check_random_below(2) ? sizeof bytes : 40);
    ssize_t count = recv(between.fds[from], bytes, most, MSG_PEEK);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count <= 0 || !*allowance) {
        cut();
        return;
    }
    count = write(between.fds[!from], bytes, size_min((size_t)count, *allowance));
    if (count < 0 && errno != EAGAIN)
        cut();
    else if (count > 0)
        *allowance -= (size_t)read(between.fds[from], bytes, (size_t)count);
}

static void work(struct side *side)
{
    struct str rest = str_skip(buf_str(&side->unsent), side->sent);
    if (side->fd < 0)
        return;
    ssize_t count = rest.len ? write(side->fd, rest.ptr, rest.len) : 0;
    side->sent += count > 0 ? (size_t)count : 0;
    if (side->ends && !rest.len)
        shutdown(side->fd, SHUT_WR);
    if (side->stalled)
        return;
    count = read(side->fd, buf_reserve(&side->got, 1 << 16), 1 << 16);
    side->got.len += count > 0 ? (size_t)count : 0;
    side->saw_end |= count == 0;
}

static void step(void)
{
    for (int i = OUTER; i <= INNER; i++) {
        work(&sides[i]);
        carry(i);
    }
    loop_step(test_loop(), 0);
}

#define STEP_UNTIL(...) \
    while (!(__VA_ARGS__)) \
    step()

/* Nothing here waits for anything but the next step. */
static void settle(void)
{
    for (int i = 0; i < 1000; i++)
        step();
}

static void open_joined(uint64_t grace_ms)
{
    open_sides(grace_ms);
    join(SIZE_MAX, SIZE_MAX);
    STEP_UNTIL(sides[OUTER].attached && sides[INNER].attached);
}

static void give(struct side *side, size_t size)
{
    check_random_bytes(buf_reserve(&side->unsent, size + 1), size);
    side->unsent.len += size;
}

static bool have_all(void)
{
    return sides[OUTER].saw_end && sides[INNER].saw_end;
}

static void check_delivered(void)
{
    for (int i = OUTER; i <= INNER; i++) {
        CHECK_INT(sides[i].got.len, sides[!i].unsent.len);
        CHECK(str_eq(buf_str(&sides[i].got), buf_str(&sides[!i].unsent)));
        CHECK(!sides[i].ended || sides[i].how == TETHER_FINISHED);
    }
}

static void check_still_works(void)
{
    for (int i = OUTER; i <= INNER; i++) {
        give(&sides[i], 1000);
        sides[i].ends = true;
    }
    STEP_UNTIL(have_all() && sides[OUTER].ended && sides[INNER].ended);
    check_delivered();
    close_sides();
}

TEST(a_cut_at_any_byte_loses_and_doubles_nothing)
{
    enum { SIZE = 20, CONVERSATION = GREETING + SIZE + 5 * sizeof(struct tether_frame) };
    for (size_t place = 0; place < 2 * CONVERSATION; place++) {
        open_sides(0);
        for (int i = OUTER; i <= INNER; i++) {
            give(&sides[i], SIZE);
            sides[i].ends = true;
        }
        join(place % 2 ? place / 2 : SIZE_MAX, place % 2 ? SIZE_MAX : place / 2);
        STEP_UNTIL(between.fds[OUTER] < 0 && (sides[OUTER].broken || sides[OUTER].ended));
        join(SIZE_MAX, SIZE_MAX);
        STEP_UNTIL(have_all() && (sides[OUTER].ended || sides[INNER].ended));
        check_delivered();
        close_sides();
    }
}

TEST(several_windows_cross_random_cuts_and_stalls_whole)
{
    open_sides(0);
    for (int i = OUTER; i <= INNER; i++) {
        give(&sides[i], 3 * TETHER_WINDOW + check_random_below(1000));
        sides[i].ends = true;
    }
    while (!have_all()) {
        if (between.fds[OUTER] < 0)
            join(check_random_below(600000), check_random_below(600000));
        struct side *side = &sides[check_random_below(2)];
        side->stalled ^= check_random_below(200) == 0;
        step();
    }
    check_delivered();
    CHECK(sides[OUTER].attached > 10);
    close_sides();
}

TEST(a_stalled_reader_holds_up_only_its_writer)
{
    open_joined(0);
    sides[INNER].stalled = true;
    give(&sides[OUTER], 3 * (size_t)TETHER_WINDOW);
    give(&sides[INNER], 1000);
    for (int beat = 0; beat < 2 * TETHER_SILENT_BEATS; beat++) {
        test_expire_timers();
        settle();
    }
    CHECK(sides[OUTER].sent >= TETHER_WINDOW && sides[OUTER].sent < 2 * (size_t)TETHER_WINDOW);
    CHECK_INT(sides[OUTER].got.len, 1000);
    CHECK_INT(sides[OUTER].broken + sides[INNER].broken, 0);
    sides[INNER].stalled = false;
    check_still_works();
}

TEST(the_last_bytes_of_a_side_that_closed_during_a_break_arrive)
{
    for (int i = OUTER; i <= INNER; i++) {
        open_joined(0);
        cut();
        give(&sides[i], 5000);
        STEP_UNTIL(sides[i].sent == 5000);
        fd_close(&sides[i].fd);
        give(&sides[!i], 2 * (size_t)TETHER_WINDOW);
        sides[!i].ends = true;
        settle();
        CHECK(!sides[!i].saw_end && !sides[i].ended && sides[i].broken == 1);
        join(SIZE_MAX, SIZE_MAX);
        STEP_UNTIL(sides[!i].saw_end && sides[OUTER].ended && sides[INNER].ended);
        CHECK(str_eq(buf_str(&sides[!i].got), buf_str(&sides[i].unsent)));
        CHECK(sides[OUTER].how == TETHER_FINISHED && sides[INNER].how == TETHER_FINISHED);
        close_sides();
    }
}

TEST(silence_breaks_the_carrier_and_ends_nothing)
{
    open_joined(0);
    settle();
    between.silent = true;
    for (int beat = 0; beat <= TETHER_SILENT_BEATS; beat++) {
        CHECK_INT(sides[OUTER].broken + sides[INNER].broken, 0);
        test_expire_timers();
        step();
    }
    CHECK(sides[OUTER].broken == 1 && sides[INNER].broken == 1);
    CHECK_CONTAINS(sides[OUTER].why.text, "silent");

    cut();
    join(SIZE_MAX, SIZE_MAX);
    between.silent = true;
    for (int beat = 0; beat <= TETHER_GREETING_BEATS; beat++) {
        CHECK_INT(sides[OUTER].broken, 1);
        test_expire_timers();
        step();
    }
    CHECK(sides[OUTER].broken == 2 && sides[INNER].broken == 1);
    cut();
    join(SIZE_MAX, SIZE_MAX);
    check_still_works();
}

TEST(a_new_carrier_replaces_a_stale_one)
{
    open_joined(0);
    struct wire_between stale = between;
    between.silent = true;
    give(&sides[OUTER], 3000);
    give(&sides[INNER], 3000);
    settle();
    join(SIZE_MAX, SIZE_MAX);
    STEP_UNTIL(sides[INNER].attached == 2);
    CHECK_INT(sides[INNER].broken, 0);
    check_still_works();
    close(stale.fds[OUTER]);
    close(stale.fds[INNER]);
}

TEST(the_grace_time_runs_from_a_break)
{
    open_joined(1);
    usleep(5000);
    settle();
    CHECK(!sides[OUTER].ended && !sides[INNER].ended);
    cut();
    STEP_UNTIL(sides[OUTER].ended && sides[INNER].ended && have_all());
    CHECK(sides[OUTER].how == TETHER_EXPIRED && sides[INNER].how == TETHER_EXPIRED);
    close_sides();
}

TEST(a_pod_that_nobody_ever_reaches_expires)
{
    open_sides(1);
    test_expire_timers();
    STEP_UNTIL(sides[INNER].ended);
    CHECK_INT(sides[INNER].how, TETHER_EXPIRED);
    close_sides();
}

TEST(the_first_meeting_can_be_given_longer)
{
    static const struct tether_handler handler = {on_attached, on_broken, on_ended};
    between = (struct wire_between){.fds = {-1, -1}};
    for (int i = OUTER; i <= INNER; i++) {
        int ends[2];
        make_pair(ends);
        const struct tether_config config = {.loop = test_loop(),
                                             .local = ends[0],
                                             .token = &token,
                                             .grace_ms = 1,
                                             .beat_ms = 1,
                                             .handler = &handler,
                                             .owner = &sides[i],
                                             .first_extra_ms = i == OUTER ? NEVER_MS : 0};
        sides[i] = (struct side){.tether = tether_open(&config, &err), .fd = ends[1]};
    }
    STEP_UNTIL(sides[INNER].ended);
    CHECK(!sides[OUTER].ended);
    close_sides();
}

static void say(int fd, const void *bytes, size_t len)
{
    CHECK(fd_write_all(fd, (struct str){bytes, len}));
}

TEST(a_wrong_token_or_an_old_greeting_gets_nothing)
{
    open_joined(0);
    give(&sides[INNER], 1000);
    struct tether_greeting greetings[] = {{TETHER_MAGIC, 9, 0, tether_token_new()},
                                          {TETHER_MAGIC, 9, 0, {{0}}},
                                          {TETHER_MAGIC, 1, 0, token},
                                          {"another", 9, 0, token}};
    for (size_t i = 0; i < ARRAY_LEN(greetings); i++) {
        AUTO_CLOSE int fd = attach(INNER);
        say(fd, &greetings[i], GREETING);
        settle();
        CHECK_INT(read(fd, &(char){0}, 1), 0);
    }
    CHECK(sides[INNER].attached == 1 && sides[INNER].broken == 0);
    check_still_works();
}

TEST(carriers_that_say_nothing_are_bounded_and_keep_nobody_out)
{
    open_sides(0);
    int mute[40];
    for (size_t i = 0; i < ARRAY_LEN(mute); i++)
        mute[i] = attach(INNER);
    settle();
    CHECK_INT(read(mute[0], &(char){0}, 1), 0);
    CHECK(read(mute[ARRAY_LEN(mute) - 1], &(char){0}, 1) < 0);
    join(SIZE_MAX, SIZE_MAX);
    check_still_works();
}

TEST(something_else_answering_is_only_a_break)
{
    open_sides(0);
    AUTO_CLOSE int fd = attach(OUTER);
    CHECK(fd_write_all(fd, STR("OCI runtime exec failed: the container is not running any more")));
    STEP_UNTIL(sides[OUTER].broken);
    CHECK_CONTAINS(sides[OUTER].why.text, "not this sandbox: OCI runtime exec failed");
    join(SIZE_MAX, SIZE_MAX);
    check_still_works();
}

TEST(a_pod_that_breaks_the_rules_is_lost)
{
    static const struct {
        uint64_t received;
        struct tether_frame frames[2];
    } cases[] = {
        {.received = 1},
        {.frames = {{TETHER_DATA, TETHER_WINDOW + 1, 0}}},
        {.frames = {{TETHER_DATA, 0, 1}}},
        {.frames = {{TETHER_END, 1, 0}}},
        {.frames = {{TETHER_END, 0, 0}, {TETHER_END, 0, 0}}},
        {.frames = {{TETHER_END, 0, 0}, {TETHER_DATA, 1, 0}}},
        {.frames = {{TETHER_BYE, 0, 0}}},
        {.frames = {{TETHER_BYE + 1, 0, 0}}},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        open_sides(0);
        AUTO_CLOSE int fd = attach(OUTER);
        say(fd, &(struct tether_greeting){TETHER_MAGIC, 1, cases[i].received, {{0}}}, GREETING);
        say(fd, cases[i].frames, sizeof cases[i].frames);
        STEP_UNTIL(sides[OUTER].ended);
        CHECK_INT(sides[OUTER].how, TETHER_VIOLATED);
        close_sides();
    }
}
