#include "base/channel.h"
#include "base/file.h"
#include "tests/unit/check.h"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

struct sample {
    uint32_t number;
    struct str text;
    const char *const *words;
    int fd;
};

static void sample_layout(struct wire *w, void *message)
{
    struct sample *m = message;
    wire_u32(w, &m->number);
    wire_str(w, &m->text);
    wire_cstr_list(w, &m->words);
    wire_fd(w, &m->fd);
}

static struct loop loop;
static struct channel *ends[2];
static int sockets[2];
static uint32_t received, losses;

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    (void)owner;
    struct sample m = {0};
    if (type != 7 || !wire_decode(w, sample_layout, &m))
        return false;
    CHECK_INT(m.number, ++received);
    CHECK(strcmp(m.words[0], "a b") == 0 && !m.words[1][0] && !m.words[2]);
    CHECK_INT(m.fd >= 0, m.number % 3 != 0);
    eventfd_t value = m.number;
    CHECK(m.fd < 0 || eventfd_read(m.fd, &value) == 0);
    CHECK_INT(value, m.number);
    fd_close(&m.fd);
    return true;
}

static void on_lost(void *owner)
{
    (void)owner;
    losses++;
}

static void open_ends(void)
{
    static const struct channel_handler handler = {on_message, on_lost};
    struct err err;
    CHECK(loop_init(&loop, &err) && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    for (size_t i = 0; i < 2; i++)
        CHECK((ends[i] = channel_open(&loop, sockets[i], &handler, NULL, &err)));
}

static void send_sample(uint32_t number, size_t size)
{
    static char filler[1 << 19];
    AUTO_CLOSE int fd = number % 3 ? eventfd(number, 0) : -1;
    struct sample m = {
        number, {filler, size % sizeof filler}, (const char *[]){"a b", "", NULL}, fd};
    channel_send(ends[0], 7, sample_layout, &m);
}

TEST(each_message_keeps_its_descriptors_through_a_full_socket)
{
    open_ends();
    for (uint32_t number = 1; number <= 400; number++) {
        send_sample(number, check_random() % 20 ? check_random() % 100 : check_random());
        if (check_random() % 4 == 0)
            loop_step(&loop, 0);
    }
    while (received < 400 && !losses)
        loop_step(&loop, -1);
    CHECK_INT(losses, 0);
    CHECK_INT(channel_queued(ends[0]), 0);
}

TEST(what_was_sent_arrives_before_the_loss)
{
    open_ends();
    send_sample(1, 20000);
    channel_free(ends[0]);
    channel_send(ends[1], 1, NULL, NULL);
    while (!losses)
        loop_step(&loop, -1);
    CHECK_INT(received, 1);
}

TEST(an_oversized_frame_loses_the_channel_at_once)
{
    open_ends();
    CHECK(fd_write_all(sockets[0], STR("\xff\xff\xff\xff\x07\0\0\0")));
    loop_step(&loop, -1);
    CHECK_INT(losses, 1);
}

TEST(a_damaged_message_decodes_safely_or_not_at_all)
{
    AUTO_BUF struct buf bytes = {0};
    struct sample sent = {1, STR("text"), (const char *[]){"one", "two", NULL}, -1};
    sample_layout(&(struct wire){.out = &bytes}, &sent);
    for (int round = 0; round < 5000; round++) {
        size_t len = round % 2 ? bytes.len : check_random() % bytes.len;
        AUTO_FREE char *copy = memcpy(mem_alloc(len, 1), bytes.ptr, len);
        if (len == bytes.len)
            copy[check_random() % len] = (char)check_random();
        struct wire w = {.in = {copy, len}};
        struct sample m = {0};
        if (wire_decode(&w, sample_layout, &m))
            CHECK(len == bytes.len && m.text.ptr[m.text.len] == '\0' && m.fd == -1);
        arena_free(&w.arena);
    }
}
