/* Runs compiled globs. */
#include "policy/glob.h"

enum { STATE_WORDS = GLOB_STEPS_MAX / 64 + 1 };

static void set_bit(uint64_t *bits, size_t n)
{
    bits[n / 64] |= 1ULL << n % 64;
}

static bool has_bit(const uint64_t *bits, size_t n)
{
    return bits[n / 64] >> n % 64 & 1;
}

/* The first set bit from `n` on; `end` or more if there is none before it. */
static size_t next_bit(const uint64_t *bits, size_t n, size_t end)
{
    for (; n < end; n = n / 64 * 64 + 64) {
        uint64_t word = bits[n / 64] >> n % 64;
        if (word)
            return n + (size_t)__builtin_ctzll(word);
    }
    return end;
}

static bool consumes(const struct glob_step *step, uint8_t byte)
{
    return step->set ? glob_set_has(step->set, byte) : step->op == GLOB_BYTE && step->byte == byte;
}

static size_t state_after(const struct glob_step *step, size_t state)
{
    return step->op == GLOB_MANY ? state : state + 1;
}

static bool falls_through(const struct glob_step *step)
{
    return step->op == GLOB_MANY || step->op == GLOB_FORK;
}

/* Adds the states that need no input to reach. */
static void close_states(const struct glob *glob, uint64_t *states)
{
    size_t end = glob->step_count;
    for (size_t i = next_bit(states, 0, end); i < end; i = next_bit(states, i + 1, end)) {
        if (falls_through(&glob->steps[i]))
            set_bit(states, i + 1);
        if (glob->steps[i].to)
            set_bit(states, glob->steps[i].to);
    }
}

static bool run_steps(const struct glob *glob, struct str text)
{
    uint64_t sets[2][STATE_WORDS] = {{1}};
    size_t end = glob->step_count;
    close_states(glob, sets[0]);
    for (size_t n = 0; n < text.len; n++) {
        uint64_t *now = sets[n % 2], *next = sets[1 - n % 2];
        bool alive = false;
        for (size_t i = next_bit(now, 0, end); i < end; i = next_bit(now, i + 1, end)) {
            if (consumes(&glob->steps[i], (uint8_t)text.ptr[n])) {
                set_bit(next, state_after(&glob->steps[i], i));
                alive = true;
            }
        }
        if (!alive)
            return false;
        close_states(glob, next);
        for (size_t word = 0; word <= end / 64; word++)
            now[word] = 0;
    }
    return has_bit(sets[text.len % 2], end);
}

bool glob_match(const struct glob *glob, struct str text)
{
    if (!str_consume(&text, glob->prefix) || !str_ends(text, glob->suffix))
        return false;
    text.len -= glob->suffix.len;
    if (!glob->step_count)
        return !text.len;
    if (glob->step_count > 1 || glob->steps[0].op != GLOB_MANY)
        return run_steps(glob, text);
    /* Most globs are one star between two literals. */
    if (glob->steps[0].set == glob_anything.steps[0].set)
        return true;
    while (text.len && glob_set_has(glob->steps[0].set, (uint8_t)text.ptr[text.len - 1]))
        text.len--;
    return !text.len;
}

size_t glob_whole_length(const struct glob *glob)
{
    return glob->prefix.len + glob->step_count + glob->suffix.len;
}

struct glob_step glob_whole_step(const struct glob *glob, size_t state)
{
    if (state < glob->prefix.len)
        return (struct glob_step){.op = GLOB_BYTE, .byte = (uint8_t)glob->prefix.ptr[state]};
    state -= glob->prefix.len;
    if (state < glob->step_count) {
        struct glob_step step = glob->steps[state];
        if (step.to)
            step.to += (uint16_t)glob->prefix.len;
        return step;
    }
    state -= glob->step_count;
    if (state < glob->suffix.len)
        return (struct glob_step){.op = GLOB_BYTE, .byte = (uint8_t)glob->suffix.ptr[state]};
    return (struct glob_step){.op = GLOB_JUMP};
}

static bool share_a_byte(const struct glob_step *a, const struct glob_step *b)
{
    if (a->op == GLOB_BYTE)
        return consumes(b, a->byte);
    if (b->op == GLOB_BYTE)
        return consumes(a, b->byte);
    for (size_t i = 0; a->set && b->set && i < ARRAY_LEN(a->set->bits); i++)
        if (a->set->bits[i] & b->set->bits[i])
            return true;
    return false;
}

/* Walks the product of the two automata. No move leads back, so one pass does it. */
static bool accept_together(const struct glob *a, const struct glob *b)
{
    size_t width = glob_whole_length(b) + 1, end = (glob_whole_length(a) + 1) * width;
    AUTO_FREE uint64_t *pairs = mem_alloc(end / 64 + 1, sizeof *pairs);
    set_bit(pairs, 0);
    for (size_t pair = 0; pair < end; pair = next_bit(pairs, pair + 1, end)) {
        size_t i = pair / width, j = pair % width;
        struct glob_step x = glob_whole_step(a, i), y = glob_whole_step(b, j);
        if (falls_through(&x))
            set_bit(pairs, pair + width);
        if (falls_through(&y))
            set_bit(pairs, pair + 1);
        if (x.to)
            set_bit(pairs, x.to * width + j);
        if (y.to)
            set_bit(pairs, i * width + y.to);
        if (share_a_byte(&x, &y))
            set_bit(pairs, state_after(&x, i) * width + state_after(&y, j));
    }
    return has_bit(pairs, end - 1);
}

bool glob_overlap(const struct glob *a, const struct glob *b)
{
    if (!a->step_count || !b->step_count)
        return a->step_count ? glob_match(a, b->prefix) : glob_match(b, a->prefix);
    return (str_starts(a->prefix, b->prefix) || str_starts(b->prefix, a->prefix)) &&
           (str_ends(a->suffix, b->suffix) || str_ends(b->suffix, a->suffix)) &&
           accept_together(a, b);
}
