#include "gateway/recent.h"

enum { SLOTS = 3, KEPT_MS = 750 };

struct slot {
    struct buf text;
    const struct policy *policy; /* NULL if the slot is free */
    struct policy_hash hash;     /* empty until it is asked for */
    struct policy_hasher *variants;
};

static struct {
    struct loop *loop;
    struct timer timer;
    struct slot slots[SLOTS]; /* the last used first */
} recent;

static void clear(struct slot *slot)
{
    buf_free(&slot->text);
    free(slot->variants);
    policy_release(slot->policy);
    *slot = (struct slot){0};
}

static void forget_all(struct timer *timer)
{
    (void)timer;
    for (size_t i = 0; i < SLOTS; i++)
        clear(&recent.slots[i]);
}

static struct slot *bring_forward(size_t place)
{
    struct slot used = recent.slots[place];
    memmove(recent.slots + 1, recent.slots, place * sizeof used);
    recent.slots[0] = used;
    timer_start_now(recent.loop, &recent.timer, KEPT_MS);
    return recent.slots;
}

void recent_add(struct str text, const struct policy *policy)
{
    struct slot *slot = bring_forward(SLOTS - 1);
    clear(slot);
    buf_add(&slot->text, text);
    slot->policy = policy_retain(policy);
}

bool recent_parse(struct str text, const struct policy **out, struct err *err)
{
    for (size_t i = 0; i < SLOTS; i++) {
        if (recent.slots[i].policy && str_eq(buf_str(&recent.slots[i].text), text)) {
            *out = policy_retain(bring_forward(i)->policy);
            return true;
        }
    }
    if (!policy_parse_effective("", text, out, err))
        return fail_prefix(err, "the saved policy");
    recent_add(text, *out);
    return true;
}

static struct slot *slot_of(const struct policy *policy)
{
    for (struct slot *slot = recent.slots; slot < recent.slots + SLOTS; slot++)
        if (slot->policy == policy)
            return slot;
    return NULL;
}

struct policy_hash recent_hash(const struct policy *policy)
{
    struct slot *slot = slot_of(policy);
    if (slot && !slot->hash.text[0])
        slot->hash = policy_hash(policy);
    return slot ? slot->hash : policy_hash(policy);
}

struct policy_hash recent_hash_variant(const struct policy *origin, const struct policy *variant)
{
    struct slot *slot = slot_of(origin);
    return slot ? policy_hash_variant(variant, &slot->variants) : policy_hash(variant);
}

static bool start(struct gateway *gateway, struct err *err)
{
    (void)err;
    recent.loop = &gateway->loop;
    recent.timer.fire = forget_all;
    return true;
}

static void stop(struct gateway *gateway)
{
    timer_stop(&gateway->loop, &recent.timer);
    forget_all(NULL);
}

const struct feature feature_recent = {.start = start, .stop = stop};
