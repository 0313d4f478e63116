#include "proxy/range.h"

#define OFFSET_MAX ((uint64_t)INT64_MAX)

static bool read_span(struct str text, uint64_t *first, uint64_t *last)
{
    struct str from, to;
    *last = OFFSET_MAX;
    return str_cut(text, '-', &from, &to) && str_to_u64(from, OFFSET_MAX, first) &&
           (!to.len || str_to_u64(to, OFFSET_MAX, last)) && *first <= *last;
}

static struct range read_range(struct str value, uint64_t margin)
{
    struct range range = {.margin = margin};
    struct str unit, span;
    str_cut(value, '=', &unit, &span);
    span = str_trim(span);
    if (str_consume(&span, STR("-")))
        range.kind = str_to_u64(span, OFFSET_MAX, &range.last) ? RANGE_SUFFIX : RANGE_NONE;
    else if (read_span(span, &range.first, &range.last))
        range.kind = RANGE_SPAN;
    return range;
}

static const char *widened(const struct range *range, struct arena *arena)
{
    uintmax_t first = range->first - size_min(range->first, range->margin);
    uintmax_t last = range->last + range->margin;
    if (range->kind == RANGE_SUFFIX)
        return arena_printf(arena, "bytes=-%ju", size_min(last, OFFSET_MAX));
    if (last > OFFSET_MAX)
        return arena_printf(arena, "bytes=%ju-", first);
    return arena_printf(arena, "bytes=%ju-%ju", first, last);
}

static bool is_in_bytes(const struct http_field *field)
{
    return str_eq_nocase(str_head(field->value, strlen("bytes")), STR("bytes"));
}

struct range range_widen(struct http_head *head, uint64_t margin, struct arena *arena)
{
    struct http_fields *fields = &head->fields;
    struct range range = {0};
    if (!http_find(fields, STR("range")))
        return range;
    range.kind = RANGE_LEFT_ALONE;
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        if (str_eq_nocase(field->name, STR("range")) && is_in_bytes(field))
            range = read_range(field->value, margin);
    }
    if (range.kind == RANGE_LEFT_ALONE || str_choice("PUT|PATCH|DELETE", head->method) >= 0)
        return (struct range){.kind = RANGE_LEFT_ALONE};
    http_remove(fields, STR("range"));
    if (range.kind && !http_add(fields, STR("Range"), str_from(widened(&range, arena))))
        range.kind = RANGE_NONE;
    return range;
}

bool range_check_unit(const struct http_head *head, struct err *err)
{
    const struct http_field *part = http_find(&head->fields, STR("content-range"));
    return (part && !is_in_bytes(part)) ||
           fail(err, "it is a part that may hold a piece of a key; ask for it with GET and "
                     "'Range: bytes=FIRST-LAST'");
}

static bool read_content_range(const struct http_fields *fields, uint64_t *first, uint64_t *last,
                               struct str *total)
{
    const struct http_field *field = http_find(fields, STR("content-range"));
    struct str span = field ? field->value : STR("");
    return str_consume(&span, STR("bytes ")) && str_cut(span, '/', &span, total) &&
           read_span(span, first, last) && *last < OFFSET_MAX;
}

bool range_narrow(const struct range *range, struct http_head *head, struct arena *arena,
                  uint64_t *skip, struct err *err)
{
    uint64_t got_first, got_last, size;
    struct str total;
    if (!read_content_range(&head->fields, &got_first, &got_last, &total))
        return fail(err, "its partial content does not say which bytes it is");
    uint64_t first = size_max(range->first, got_first), end = size_min(range->last, got_last) + 1;
    if (range->kind == RANGE_SUFFIX) {
        end = got_last + 1;
        first = end - size_min(range->last, end - got_first);
    }
    /* A server may stop short of what was asked for; its last bytes are then the margin. */
    if (str_to_u64(total, OFFSET_MAX, &size) && got_last + 1 < size &&
        got_last >= first + range->margin)
        end = size_min(end, got_last + 1 - range->margin);

    *skip = first - got_first;
    head->length = end > first ? end - first : 0;
    head->has_length = true;
    const char *span = "*";
    if (head->length) {
        span = arena_printf(arena, "%ju-%ju", (uintmax_t)first, (uintmax_t)end - 1);
    } else {
        head->status = 416;
        head->reason = STR("Range Not Satisfiable");
    }
    http_remove(&head->fields, STR("content-range"));
    return http_add(&head->fields, STR("Content-Range"),
                    str_from(arena_printf(arena, "bytes %s/%.*s", span, STR_ARG(total))));
}
