#include "drivers/vm/vhost.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/passed_fds.h"

#include <errno.h>
#include <linux/virtio_config.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    GET_FEATURES = 1,
    SET_MEM_TABLE = 5,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR = 9,
    SET_VRING_BASE = 10,
    GET_VRING_BASE = 11,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
    GET_PROTOCOL_FEATURES = 15,
    HAS_PROTOCOL_FEATURES = 1 << 30, /* QEMU needs this, though we offer none */
    REPLY_FLAGS = 0x1 | 0x4,         /* version 1, a reply */
    QUEUE_MASK = 0xff,
    MAX_REGIONS = 8,
    DESCRIPTOR_NEXT = 1,
    DESCRIPTOR_WRITE = 2,
    NO_INTERRUPT = 1,
};

struct region {
    uint64_t guest_address, size, qemu_address, offset;
};

struct vhost_message {
    struct {
        uint32_t request, flags, size;
    } head;
    union {
        uint64_t number;
        struct {
            uint32_t queue, value;
        } state;
        struct {
            uint32_t queue, flags;
            uint64_t descriptors, used, available, log;
        } rings;
        struct {
            uint32_t count, padding;
            struct region regions[MAX_REGIONS];
        } memory;
    } body;
};

struct descriptor {
    uint64_t address;
    uint32_t len;
    uint16_t flags, next;
};

struct available_ring {
    uint16_t flags, index, heads[];
};

struct used_ring {
    uint16_t flags, index;
    struct {
        uint32_t head, len;
    } entries[];
};

struct queue {
    uint64_t descriptors, used, available; /* as QEMU addresses them */
    uint16_t size, next;
    int kick, call;
};

struct vhost {
    int socket;
    vhost_handler *handler;
    void *context;
    struct region regions[MAX_REGIONS];
    char *mapped[MAX_REGIONS];
    size_t region_count;
    struct queue queues[VHOST_QUEUES];
};

static size_t move(struct pieces *pieces, char *bytes, size_t len, bool to_guest)
{
    size_t done = 0;
    while (done < len && pieces->count) {
        struct iovec *first = pieces->items;
        size_t count = size_min(len - done, first->iov_len);
        memcpy(to_guest ? first->iov_base : bytes + done, to_guest ? bytes + done : first->iov_base,
               count);
        done += count;
        *first = (struct iovec){(char *)first->iov_base + count, first->iov_len - count};
        if (!first->iov_len)
            *pieces = (struct pieces){first + 1, pieces->count - 1};
    }
    return done;
}

size_t pieces_read(struct pieces *pieces, void *bytes, size_t len)
{
    return move(pieces, bytes, len, false);
}

size_t pieces_write(struct pieces *pieces, const void *bytes, size_t len)
{
    return move(pieces, (char *)bytes, len, true);
}

size_t pieces_limit(struct pieces *pieces, size_t len)
{
    size_t total = 0, count = 0;
    for (; count < pieces->count && total < len; count++) {
        pieces->items[count].iov_len = size_min(pieces->items[count].iov_len, len - total);
        total += pieces->items[count].iov_len;
    }
    pieces->count = count;
    return total;
}

/* NULL unless all of it lies in one region. */
static void *locate(const struct vhost *vhost, uint64_t address, uint64_t len, bool by_qemu)
{
    for (size_t i = 0; i < vhost->region_count; i++) {
        const struct region *region = &vhost->regions[i];
        uint64_t at = address - (by_qemu ? region->qemu_address : region->guest_address);
        if (at < region->size && len <= region->size - at)
            return vhost->mapped[i] + at;
    }
    return NULL;
}

/* Returns the length of the reply, or -1 if the chain is malformed. */
static ssize_t serve_chain(const struct vhost *vhost, const volatile struct descriptor *table,
                           size_t size, uint16_t head)
{
    struct iovec items[VHOST_QUEUE_SIZE];
    size_t count = 0, readable = 0;
    for (struct descriptor step = {.flags = DESCRIPTOR_NEXT, .next = head};
         step.flags & DESCRIPTOR_NEXT;) {
        if (step.next >= size || count == size)
            return -1;
        step = table[step.next];
        items[count] = (struct iovec){locate(vhost, step.address, step.len, false), step.len};
        if (!items[count].iov_base || (!(step.flags & DESCRIPTOR_WRITE) && readable++ != count))
            return -1;
        count++;
    }
    return (ssize_t)vhost->handler(vhost->context, (struct pieces){items, readable},
                                   (struct pieces){items + readable, count - readable});
}

static bool serve_queue(const struct vhost *vhost, struct queue *queue)
{
    size_t size = queue->size;
    const struct descriptor *table = locate(vhost, queue->descriptors, size * sizeof *table, true);
    const volatile struct available_ring *available =
        locate(vhost, queue->available, sizeof *available + size * sizeof *available->heads, true);
    volatile struct used_ring *used =
        locate(vhost, queue->used, sizeof *used + size * sizeof *used->entries, true);
    if (!size || !table || !available || !used)
        return false;
    while (queue->next != __atomic_load_n(&available->index, __ATOMIC_ACQUIRE)) {
        size_t slot = queue->next++ % size;
        uint16_t head = available->heads[slot];
        ssize_t len = serve_chain(vhost, table, size, head);
        if (len < 0)
            return false;
        used->entries[slot].head = head;
        used->entries[slot].len = (uint32_t)len;
        __atomic_store_n(&used->index, queue->next, __ATOMIC_SEQ_CST);
        if (!(__atomic_load_n(&available->flags, __ATOMIC_SEQ_CST) & NO_INTERRUPT))
            eventfd_write(queue->call, 1);
    }
    return true;
}

static void unmap_memory(struct vhost *vhost)
{
    for (size_t i = 0; i < vhost->region_count; i++)
        munmap(vhost->mapped[i], vhost->regions[i].size);
    vhost->region_count = 0;
}

static bool map_memory(struct vhost *vhost, const struct vhost_message *message,
                       const struct passed_fds *passed)
{
    unmap_memory(vhost);
    if (passed->count > MAX_REGIONS || passed->count != message->body.memory.count)
        return false;
    for (size_t i = 0; i < passed->count; i++, vhost->region_count++) {
        struct region region = vhost->regions[i] = message->body.memory.regions[i];
        vhost->mapped[i] = mmap(NULL, region.size, PROT_READ | PROT_WRITE, MAP_SHARED,
                                passed->fds[i], (off_t)region.offset);
        if (vhost->mapped[i] == MAP_FAILED)
            return false;
    }
    return true;
}

static bool reply(const struct vhost *vhost, struct vhost_message *message)
{
    message->head.flags = REPLY_FLAGS;
    message->head.size = sizeof message->body.number;
    return fd_write_all(vhost->socket,
                        (struct str){(char *)&message->head, sizeof message->head}) &&
           fd_write_all(vhost->socket, (struct str){(char *)&message->body, message->head.size});
}

static void replace_fd(int *fd, struct passed_fds *passed)
{
    fd_close(fd);
    *fd = passed->count ? fd_take(&passed->fds[0]) : -1;
}

static bool obey_for_queue(struct vhost *vhost, struct vhost_message *message,
                           struct passed_fds *passed)
{
    uint32_t index = message->body.state.queue & QUEUE_MASK, *value = &message->body.state.value;
    if (index >= VHOST_QUEUES)
        return false;
    struct queue *queue = &vhost->queues[index];
    switch (message->head.request) {
    case SET_VRING_NUM:
        queue->size = (uint16_t)size_min(*value, VHOST_QUEUE_SIZE);
        return queue->size == *value;
    case SET_VRING_ADDR:
        queue->descriptors = message->body.rings.descriptors;
        queue->used = message->body.rings.used;
        queue->available = message->body.rings.available;
        return true;
    case SET_VRING_BASE:
        queue->next = (uint16_t)*value;
        return true;
    case GET_VRING_BASE:
        fd_close(&queue->kick);
        *value = queue->next;
        return reply(vhost, message);
    case SET_VRING_KICK:
        replace_fd(&queue->kick, passed);
        return true;
    default:
        /* A reply may have been signalled on the one before. */
        replace_fd(&queue->call, passed);
        eventfd_write(queue->call, 1);
        return true;
    }
}

static bool obey(struct vhost *vhost, struct vhost_message *message, struct passed_fds *passed)
{
    uint32_t request = message->head.request;
    if (request == GET_FEATURES || request == GET_PROTOCOL_FEATURES) {
        message->body.number =
            request == GET_FEATURES ? 1ULL << VIRTIO_F_VERSION_1 | HAS_PROTOCOL_FEATURES : 0;
        return reply(vhost, message);
    }
    if (request == SET_MEM_TABLE)
        return map_memory(vhost, message, passed);
    return request < SET_VRING_NUM || request > SET_VRING_CALL ||
           obey_for_queue(vhost, message, passed);
}

static bool receive(struct vhost *vhost)
{
    struct vhost_message message = {0};
    CLEANUP(passed_fds_close) struct passed_fds passed = {0};
    ssize_t got = passed_fds_receive(vhost->socket, &message.head, sizeof message.head, &passed);
    size_t size = message.head.size;
    return got == sizeof message.head && size <= sizeof message.body &&
           (!size || recv(vhost->socket, &message.body, size, MSG_WAITALL) == (ssize_t)size) &&
           obey(vhost, &message, &passed);
}

static bool serve_once(struct vhost *vhost)
{
    struct pollfd fds[1 + VHOST_QUEUES] = {{vhost->socket, POLLIN, 0}};
    for (size_t i = 0; i < VHOST_QUEUES; i++)
        fds[1 + i] = (struct pollfd){vhost->queues[i].kick, POLLIN, 0};
    if (poll(fds, ARRAY_LEN(fds), -1) < 0)
        return errno == EINTR;
    if (fds[0].revents)
        return receive(vhost);
    for (size_t i = 0; i < VHOST_QUEUES; i++) {
        eventfd_t kicks;
        if (fds[1 + i].revents && eventfd_read(fds[1 + i].fd, &kicks) == 0 &&
            !serve_queue(vhost, &vhost->queues[i]))
            return false;
    }
    return true;
}

void vhost_serve(int socket, vhost_handler *handler, void *context)
{
    struct vhost vhost = {.socket = socket, .handler = handler, .context = context};
    for (size_t i = 0; i < VHOST_QUEUES; i++)
        vhost.queues[i].kick = vhost.queues[i].call = -1;
    while (serve_once(&vhost))
        continue;
    unmap_memory(&vhost);
    for (size_t i = 0; i < VHOST_QUEUES; i++) {
        fd_close(&vhost.queues[i].kick);
        fd_close(&vhost.queues[i].call);
    }
}
