#include "policy/prove/cells.h"

#include "base/map.h"

enum { SETS_MAX = 64 };

/* A step of one glob, among those of all. */
struct step {
    const struct glob_set *set;
    uint32_t to, glob;
    uint32_t mark; /* the last list that it joined */
    uint8_t op, byte;
    bool accepts, decoded, needed;
};

/* Where all the automata stand after some text. `words` is the language's state, then the live
 * steps in ascending order. */
struct state {
    const struct state *from;
    const struct move *by;
    struct state *next; /* in the queue */
    size_t count;
    uint32_t words[];
};

struct list {
    uint32_t *words;
    size_t count;
};

struct walk {
    const struct cell_search *search;
    struct arena arena;
    size_t held;
    struct step *steps;
    struct list lists[2]; /* laid out like a state's words */
    uint32_t mark;
    bool any_needed;
    struct map states, cells;
    struct state *last;
    struct buf text;
};

static void charge(struct walk *w, size_t bytes)
{
    w->held += bytes;
    budget_hold(w->search->budget, bytes);
}

static void *hold(struct walk *w, size_t bytes)
{
    charge(w, bytes);
    return arena_alloc(&w->arena, 1, bytes);
}

/* Steps come almost in order, so inserting is cheap. */
static void insert(struct walk *w, struct list *list, uint32_t index)
{
    size_t at = list->count++;
    for (; at > 1 && list->words[at - 1] > index; at--)
        list->words[at] = list->words[at - 1];
    list->words[at] = index;
    w->search->budget->steps += (list->count - at) / 4;
}

/* Adds the step and those that it leads to without input. */
static void enter(struct walk *w, struct list *list, uint32_t index)
{
    while (w->steps[index].mark != w->mark) {
        struct step *step = &w->steps[index];
        step->mark = w->mark;
        w->search->budget->steps++;
        if (step->accepts || step->op <= GLOB_MANY)
            insert(w, list, index);
        if (step->accepts || step->op < GLOB_MANY)
            return;
        if (step->op == GLOB_FORK)
            enter(w, list, index + 1);
        index = step->op == GLOB_MANY ? index + 1 : step->to;
    }
}

static void advance(struct walk *w, struct list from, struct list *to, int byte, int decoded)
{
    w->mark++;
    to->count = 1;
    budget_spend(w->search->budget, from.count);
    for (size_t i = 1; i < from.count; i++) {
        uint32_t index = from.words[i];
        const struct step *step = &w->steps[index];
        int input = step->decoded ? decoded : byte;
        if (input == NO_BYTE)
            enter(w, to, index);
        else if (step->set ? glob_set_has(step->set, (uint8_t)input)
                           : !step->accepts && step->byte == input)
            enter(w, to, step->op == GLOB_MANY ? index : index + 1);
    }
}

static bool is_of_interest(const struct walk *w, const struct list *list)
{
    for (size_t i = 1; w->any_needed && i < list->count; i++)
        if (w->steps[list->words[i]].needed)
            return true;
    return !w->any_needed;
}

static struct str bytes_of(const uint32_t *words, size_t count)
{
    return (struct str){(const char *)words, count * sizeof *words};
}

static void enqueue(struct walk *w, const struct list *list, const struct state *from,
                    const struct move *by)
{
    struct str key = bytes_of(list->words, list->count);
    if (!is_of_interest(w, list) || !budget_spend(w->search->budget, 8 + list->count) ||
        map_get(&w->states, key))
        return;
    charge(w, 4 * sizeof(struct map_entry)); /* a map that has just grown is a quarter full */
    struct state *state = hold(w, sizeof *state + key.len);
    *state = (struct state){.from = from, .by = by, .count = list->count};
    memcpy(state->words, key.ptr, key.len);
    map_put(&w->states, bytes_of(state->words, state->count), state);
    if (w->last)
        w->last->next = state;
    w->last = state;
}

static void take_move(struct walk *w, struct state *state, const struct move *move)
{
    struct list from = {state->words, state->count};
    for (size_t i = 0; i < move->length; i++) {
        advance(w, from, &w->lists[i % 2], (uint8_t)move->text[i], i ? NO_BYTE : move->decoded);
        from = w->lists[i % 2];
    }
    from.words[0] = move->next;
    enqueue(w, &from, state, move);
}

/* What tells bytes apart in one state. */
struct tests {
    struct glob_set named;
    const struct glob_set *sets[SETS_MAX];
    size_t count;
};

static void list_tests(const struct walk *w, const struct state *state, struct tests *tests)
{
    for (size_t i = 1; i < state->count; i++) {
        const struct step *step = &w->steps[state->words[i]];
        if (!step->set) {
            tests->named.bits[step->byte / 64] |= 1ULL << step->byte % 64;
            continue;
        }
        size_t known = 0;
        while (known < tests->count && tests->sets[known] != step->set)
            known++;
        if (known == SETS_MAX) {
            memset(&tests->named, 0xff, sizeof tests->named);
            return;
        }
        tests->sets[known] = step->set;
        tests->count = size_max(tests->count, known + 1);
    }
}

/* Of the bytes that no live step tells apart, it takes only the first. */
static void take_moves(struct walk *w, struct state *state, const struct moves *moves)
{
    struct tests tests = {0};
    list_tests(w, state, &tests);
    uint64_t answers[256];
    const struct move *taken[256];
    size_t count = 0;
    budget_spend(w->search->budget, moves->count * (1 + tests.count / 2));
    FOR_EACH(move, *moves) {
        uint8_t byte = (uint8_t)move->text[0];
        if (move->length == 1 && !glob_set_has(&tests.named, byte)) {
            uint64_t answer = 0;
            for (size_t i = 0; i < tests.count; i++)
                answer = answer << 1 | glob_set_has(tests.sets[i], byte);
            size_t same = 0;
            while (same < count && (answers[same] != answer || taken[same]->next != move->next))
                same++;
            if (same < count)
                continue;
            answers[count] = answer;
            taken[count++] = move;
        }
        take_move(w, state, move);
    }
}

static struct str text_of(struct walk *w, const struct state *state)
{
    size_t length = 0;
    for (const struct state *each = state; each->by; each = each->from)
        length += each->by->length;
    budget_spend(w->search->budget, length);
    char *start = buf_reserve(&w->text, length + 1), *end = start + length;
    for (; state->by; state = state->from) {
        end -= state->by->length;
        memcpy(end, state->by->text, state->by->length);
    }
    return (struct str){start, length};
}

static bool visit_if_new(struct walk *w, const struct state *state)
{
    uint32_t *matched = w->lists[0].words;
    size_t count = 0;
    bool wanted = !w->any_needed;
    for (size_t i = 1; i < state->count; i++) {
        const struct step *step = &w->steps[state->words[i]];
        if (step->accepts) {
            matched[count++] = step->glob;
            wanted |= step->needed;
        }
    }
    struct str key = bytes_of(matched, count);
    if (!wanted || map_get(&w->cells, key))
        return false;
    map_put(&w->cells, (struct str){memcpy(hold(w, key.len + 1), key.ptr, key.len), key.len}, w);
    return w->search->visit(w->search->context, &(struct cell){text_of(w, state), matched, count});
}

static uint32_t add_glob(struct walk *w, uint32_t glob, uint32_t first)
{
    const struct cell_glob *source = &w->search->globs[glob];
    uint32_t length = (uint32_t)glob_whole_length(source->glob);
    for (uint32_t i = 0; i <= length; i++) {
        struct glob_step step = glob_whole_step(source->glob, i);
        w->steps[first + i] = (struct step){
            .set = step.set,
            .to = first + step.to,
            .glob = glob,
            .op = step.op,
            .byte = step.byte,
            .accepts = i == length,
            .decoded = source->decoded,
            .needed = source->needed,
        };
    }
    w->any_needed |= source->needed;
    enter(w, &w->lists[0], first);
    return first + length + 1;
}

static void start(struct walk *w)
{
    size_t total = 1;
    for (size_t i = 0; i < w->search->count; i++)
        total += glob_whole_length(w->search->globs[i].glob) + 1;
    w->steps = hold(w, total * sizeof *w->steps);
    for (size_t i = 0; i < ARRAY_LEN(w->lists); i++)
        w->lists[i] = (struct list){hold(w, total * sizeof(uint32_t)), 1};
    for (uint32_t glob = 0, first = 0; glob < w->search->count; glob++)
        first = add_glob(w, glob, first);
    enqueue(w, &w->lists[0], NULL, NULL);
}

bool cells_search(const struct cell_search *search)
{
    struct walk w = {.search = search, .mark = 1};
    start(&w);
    bool ended = false;
    for (struct state *state = w.last; state && !ended && !search->budget->spent;
         state = state->next) {
        const struct moves *moves =
            language_moves(search->languages, search->language, (uint8_t)state->words[0]);
        ended = moves->may_end && visit_if_new(&w, state);
        if (!ended)
            take_moves(&w, state, moves);
    }
    search->budget->bytes -= w.held;
    map_free(&w.states);
    map_free(&w.cells);
    buf_free(&w.text);
    arena_free(&w.arena);
    return ended;
}
