/* Myers's greedy search: row d holds how far each diagonal reaches with d edits. */
#include "cli/review/hunks.h"

#include "base/mem.h"

#include <stddef.h>

enum { CONTEXT = 3, EDITS_MAX = 3000, STEPS_MAX = 50 << 20 };

struct line {
    struct str text; /* with its newline, if it has one */
    bool edited;
};

struct lines {
    struct line *items;
    ptrdiff_t count;
};

static struct lines split(struct arena *arena, struct str text)
{
    struct line *items = NULL;
    size_t count = 0;
    while (text.len) {
        struct str line = str_head(text, str_find(text, '\n') + 1);
        ARENA_PUSH(arena, items, count)->text = line;
        text = str_skip(text, line.len);
    }
    ARENA_PUSH(arena, items, count)->edited = false; /* so that none is read past the end */
    return (struct lines){items, (ptrdiff_t)count - 1};
}

static bool comes_by_insertion(const ptrdiff_t *above, ptrdiff_t d, ptrdiff_t i)
{
    return i == 0 || (i < d && above[i - 1] < above[i]);
}

static void trace_back(ptrdiff_t *const *rows, ptrdiff_t d, ptrdiff_t i, struct lines a,
                       struct lines b)
{
    for (; d > 0; d--) {
        const ptrdiff_t *above = rows[d - 1];
        if (comes_by_insertion(above, d, i))
            b.items[above[i] - (2 * i - (d - 1))].edited = true;
        else
            a.items[above[--i]].edited = true;
    }
}

static bool search(struct arena *arena, struct lines a, struct lines b)
{
    ptrdiff_t *rows[EDITS_MAX];
    size_t steps = 0;
    for (ptrdiff_t d = 0; d < EDITS_MAX && steps < STEPS_MAX; d++) {
        rows[d] = arena_alloc(arena, (size_t)d + 1, sizeof **rows);
        for (ptrdiff_t i = 0; i <= d; i++) {
            ptrdiff_t x = 0;
            if (d)
                x = comes_by_insertion(rows[d - 1], d, i) ? rows[d - 1][i] : rows[d - 1][i - 1] + 1;
            ptrdiff_t y = x - (2 * i - d);
            for (; x < a.count && y < b.count && str_eq(a.items[x].text, b.items[y].text); steps++)
                x++, y++;
            rows[d][i] = x;
            if (x == a.count && y == b.count) {
                trace_back(rows, d, i, a, b);
                return true;
            }
        }
    }
    return false;
}

static void mark_edits(struct arena *arena, struct lines a, struct lines b)
{
    while (a.count && b.count && str_eq(a.items->text, b.items->text))
        a.items++, b.items++, a.count--, b.count--;
    while (a.count && b.count && str_eq(a.items[a.count - 1].text, b.items[b.count - 1].text))
        a.count--, b.count--;
    if (a.count && b.count && search(arena, a, b))
        return;
    while (a.count)
        a.items[--a.count].edited = true;
    while (b.count)
        b.items[--b.count].edited = true;
}

static void add_line(struct buf *out, char mark, struct str text)
{
    buf_add_char(out, mark);
    buf_add(out, text);
    if (!str_ends(text, STR("\n")))
        buf_add(out, STR("\n\\ No newline at end of file\n"));
}

static ptrdiff_t count_alike(struct lines a, ptrdiff_t x, struct lines b, ptrdiff_t y)
{
    ptrdiff_t n = 0;
    while (x + n < a.count && !a.items[x + n].edited && !b.items[y + n].edited)
        n++;
    return n;
}

/* From the start of its context; moves *x and *y to the end of it. */
static void add_hunk(struct buf *out, struct lines a, ptrdiff_t *x, struct lines b, ptrdiff_t *y)
{
    AUTO_BUF struct buf body = {0};
    ptrdiff_t from_x = *x, from_y = *y;
    for (bool last = false; !last;) {
        for (; a.items[*x].edited; ++*x)
            add_line(&body, '-', a.items[*x].text);
        for (; b.items[*y].edited; ++*y)
            add_line(&body, '+', b.items[*y].text);
        ptrdiff_t alike = count_alike(a, *x, b, *y);
        last = alike > (ptrdiff_t)2 * CONTEXT || (*x + alike == a.count && *y + alike == b.count);
        for (alike = last && alike > CONTEXT ? CONTEXT : alike; alike--; ++*x, ++*y)
            add_line(&body, ' ', a.items[*x].text);
    }
    buf_printf(out, "@@ -%td,%td +%td,%td @@\n", from_x + (*x > from_x), *x - from_x,
               from_y + (*y > from_y), *y - from_y);
    buf_add(out, buf_str(&body));
}

void hunks_write(struct buf *out, struct str before, struct str after)
{
    AUTO_ARENA struct arena arena = {0};
    struct lines a = split(&arena, before), b = split(&arena, after);
    mark_edits(&arena, a, b);
    for (ptrdiff_t x = 0, y = 0;;) {
        ptrdiff_t alike = count_alike(a, x, b, y);
        if (x + alike == a.count && y + alike == b.count)
            return;
        x += alike > CONTEXT ? alike - CONTEXT : 0;
        y += alike > CONTEXT ? alike - CONTEXT : 0;
        add_hunk(out, a, &x, b, &y);
    }
}
