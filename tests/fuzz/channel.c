/* The first byte picks a message of the channel. One that decodes does not if it is cut short, and
 * is the same once it has been encoded again. */
#include "base/msg_access.h"
#include "base/msg_link.h"
#include "base/msg_network.h"
#include "base/msg_probe.h"
#include "base/msg_setup.h"
#include "base/settings.h"
#include "drivers/kubernetes/order.h"
#include "drivers/vm/boot.h"
#include "providers/keyring.h"
#include "tests/fuzz/fuzz.h"

#define MESSAGE(name) \
    { \
        msg_##name##_layout, sizeof(struct msg_##name) \
    }

static const struct message {
    wire_layout *layout;
    size_t size;
} messages[] = {
    MESSAGE(ask),
    MESSAGE(verdict),
    MESSAGE(open),
    MESSAGE(notice),
    MESSAGE(spawn),
    MESSAGE(control),
    MESSAGE(report),
    MESSAGE(remark),
    MESSAGE(attach),
    MESSAGE(role),
    MESSAGE(piece),
    MESSAGE(backlog),
    MESSAGE(dial),
    MESSAGE(leftovers),
    MESSAGE(state),
    MESSAGE(hello),
    MESSAGE(denial),
    MESSAGE(configure),
    MESSAGE(configured),
    MESSAGE(lookup),
    MESSAGE(chunk),
    MESSAGE(propose),
    MESSAGE(proposed),
    MESSAGE(setup),
    MESSAGE(resolved),
    MESSAGE(resolve),
    MESSAGE(files),
    MESSAGE(setup_failed),
    MESSAGE(outcome),
    MESSAGE(probe),
    MESSAGE(probe_outcome),
    MESSAGE(traced),
    MESSAGE(planned),
    MESSAGE(condition),
    {order_answer_layout, sizeof(struct order_answer)},
    {order_layout, sizeof(struct order)},
    {boot_plan_layout, sizeof(struct boot_plan)},
    {keyring_layout, sizeof(struct keyring)},
    {settings_layout, sizeof(struct settings)},
};

static void seed_empty_messages(void)
{
    for (size_t i = 0; i < ARRAY_LEN(messages); i++) {
        AUTO_BUF struct buf bytes = {0};
        AUTO_FREE void *message = mem_alloc(1, messages[i].size);
        buf_add_char(&bytes, (char)i);
        messages[i].layout(&(struct wire){.out = &bytes}, message);
        fuzz_seed(buf_str(&bytes));
    }
}

static bool recode(const struct message *kind, struct str bytes, struct buf *out)
{
    AUTO_FREE void *message = mem_alloc(1, kind->size);
    struct wire reader = {.in = bytes}, writer = {.out = out};
    bool decoded = wire_decode(&reader, kind->layout, message);
    if (decoded)
        kind->layout(&writer, message);
    arena_free(&reader.arena);
    CHECK(!writer.failed);
    /* None came, so none may have been made up. */
    CHECK_INT(writer.fd_count, 0);
    return decoded;
}

FUZZ(channel, "", seed_empty_messages)
{
    if (!input.len)
        return;
    const struct message *kind = &messages[(uint8_t)input.ptr[0] % ARRAY_LEN(messages)];
    AUTO_BUF struct buf first = {0}, second = {0};
    if (!recode(kind, str_skip(input, 1), &first))
        return;
    CHECK(!recode(kind, str_head(str_skip(input, 1), input.len - 2), &second));
    CHECK(recode(kind, buf_str(&first), &second));
    CHECK_STR(buf_str(&second), buf_str(&first));
}
