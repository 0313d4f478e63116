/* The input is where a guest puts its rings, its memory, and then any messages from QEMU. The
 * handler is given only the guest's memory, and nothing past its end is written. */
#include "drivers/vm/vhost.h"

#include "base/file.h"
#include "base/passed_fds.h"
#include "tests/fuzz/fuzz.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* The memory is the start of one page, so a pointer tells its place in it. */
enum { MEMORY = 256, PAGE = 4096, MAX_MESSAGES = 8 };
enum { SET_MEM_TABLE = 5, SET_VRING_NUM = 8, SET_VRING_ADDR = 9, SET_VRING_KICK = 12 };

struct guest {
    uint16_t size, descriptors, used, available;
    uint16_t memory[MEMORY / 2];
};

static void seed_rings(void)
{
    /* Two descriptors: 8 bytes to read at 200, then 16 to write at 224. One chain is available. */
    const struct guest guest = {
        4, 0, 64, 128, {200, [4] = 8, [6] = 1, 1, 224, [12] = 16, [14] = 2, [65] = 1}};
    AUTO_BUF struct buf seed = {0};
    for (char request = 0; request < 16; request++) {
        buf_clear(&seed);
        buf_add(&seed, BYTES(guest));
        buf_add(&seed, BYTES((char[10]){request, 8}));
        fuzz_seed(buf_str(&seed));
    }
}

static void check_inside(struct pieces pieces)
{
    for (size_t i = 0; i < pieces.count; i++)
        CHECK((uintptr_t)pieces.items[i].iov_base % PAGE + pieces.items[i].iov_len <= MEMORY);
}

/* Writing could make more chains available for ever, as a guest may, so it stops after a while. */
static size_t echo(void *context, struct pieces request, struct pieces reply)
{
    unsigned *calls = context;
    char bytes[32];
    check_inside(request);
    check_inside(reply);
    size_t len = pieces_read(&request, bytes, sizeof bytes);
    return ++*calls > 16 ? 0 : pieces_write(&reply, bytes, pieces_limit(&reply, len));
}

/* Takes fd, which may be -1. */
static void tell(int qemu, uint32_t request, struct str body, int fd)
{
    const uint32_t head[] = {request, 1, (uint32_t)body.len};
    CHECK(passed_fds_send(qemu, BYTES(head), &fd, fd >= 0) > 0 && fd_write_all(qemu, body));
    fd_close(&fd);
}

static void kick(int qemu, uint64_t queue)
{
    tell(qemu, SET_VRING_KICK, BYTES(queue), eventfd(1, 0));
}

FUZZ(vhost, "", seed_rings)
{
    struct guest guest = {0};
    memcpy(&guest, input.ptr, size_min(input.len, sizeof guest));
    input = str_skip(input, sizeof guest);
    int ends[2];
    AUTO_CLOSE int memory = memfd_create("guest", 0);
    CHECK(fd_write_all(memory, BYTES(guest.memory)) && ftruncate(memory, PAGE) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    AUTO_CLOSE int qemu = ends[0], device = ends[1];

    tell(qemu, SET_MEM_TABLE, BYTES((uint64_t[]){1, 0, MEMORY, 0, 0}), dup(memory));
    tell(qemu, SET_VRING_NUM, BYTES((uint32_t[]){0, guest.size}), -1);
    tell(qemu, SET_VRING_ADDR,
         BYTES((uint64_t[]){0, guest.descriptors, guest.used, guest.available, 0}), -1);
    for (int i = 0; i < MAX_MESSAGES && input.len >= 2; i++) {
        struct str body = str_head(str_skip(input, 2), (uint8_t)input.ptr[1]);
        tell(qemu, (uint8_t)input.ptr[0], body, -1);
        input = str_skip(input, 2 + body.len);
    }
    /* A kick on a queue of no size ends the service, once the first queue has had its turn. */
    tell(qemu, SET_VRING_NUM, BYTES((uint32_t[]){1, 0}), -1);
    kick(qemu, 0);
    kick(qemu, 1);
    vhost_serve(device, echo, &(unsigned){0});

    static const char untouched[PAGE - MEMORY];
    char rest[sizeof untouched];
    CHECK(pread(memory, rest, sizeof rest, MEMORY) == sizeof rest);
    CHECK(memcmp(rest, untouched, sizeof rest) == 0);
}
