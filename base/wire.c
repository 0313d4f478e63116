#include "base/wire.h"

bool wire_decode(struct wire *w, wire_layout *layout, void *message)
{
    layout(w, message);
    if (w->failed || w->in.len || w->fds_read < w->fd_count)
        return false;
    w->fd_count = 0;
    return true;
}

static struct str take(struct wire *w, size_t len)
{
    w->failed |= len > w->in.len;
    struct str taken = str_head(w->in, w->failed ? 0 : len);
    w->in = str_skip(w->in, taken.len);
    return taken;
}

void wire_bytes(struct wire *w, void *bytes, size_t len)
{
    if (w->out) {
        buf_add(w->out, (struct str){bytes, len});
        return;
    }
    struct str taken = take(w, len);
    if (taken.len)
        memcpy(bytes, taken.ptr, len);
    else
        memset(bytes, 0, len);
}

void wire_u8(struct wire *w, uint8_t *value)
{
    wire_bytes(w, value, sizeof *value);
}

void wire_u16(struct wire *w, uint16_t *value)
{
    wire_bytes(w, value, sizeof *value);
}

void wire_u32(struct wire *w, uint32_t *value)
{
    wire_bytes(w, value, sizeof *value);
}

void wire_u64(struct wire *w, uint64_t *value)
{
    wire_bytes(w, value, sizeof *value);
}

unsigned wire_enum(struct wire *w, unsigned value, unsigned count)
{
    uint32_t number = value;
    wire_u32(w, &number);
    w->failed |= number >= count;
    return number < count ? number : 0;
}

void wire_bool(struct wire *w, bool *value)
{
    unsigned bit = wire_enum(w, w->out && *value, 2);
    if (!w->out)
        *value = bit;
}

/* Each counted thing takes at least a byte, so a count cannot exceed the input left. */
static size_t wire_count(struct wire *w, size_t count)
{
    uint64_t number = count;
    wire_u64(w, &number);
    w->failed |= !w->out && number > w->in.len;
    return w->failed ? 0 : number;
}

void wire_str(struct wire *w, struct str *value)
{
    size_t len = wire_count(w, w->out ? value->len : 0);
    if (w->out) {
        buf_add(w->out, *value);
        buf_add_char(w->out, '\0');
        return;
    }
    struct str taken = take(w, len + 1);
    w->failed |= !taken.len || taken.ptr[len] != '\0';
    *value = w->failed ? STR("") : str_head(taken, len);
}

void wire_cstr(struct wire *w, const char **value)
{
    struct str text = str_from(w->out ? *value : NULL);
    wire_str(w, &text);
    w->failed |= str_has(text, '\0');
    if (!w->out)
        *value = text.ptr;
}

void *wire_array(struct wire *w, const void *items, size_t *count, size_t size, wire_layout *item)
{
    size_t wanted = wire_count(w, w->out ? *count : 0);
    if (w->out && !items)
        return NULL;
    char *array = w->out ? (char *)items : NULL;
    size_t done = 0;
    /* Growing as items arrive keeps a lying count from costing memory. */
    for (; done < wanted && !w->failed; done++) {
        if (!w->out)
            array = arena_grow(&w->arena, array, done, size);
        item(w, array + done * size);
    }
    if (!w->out)
        *count = done;
    return array;
}

static void cstr_layout(struct wire *w, void *item)
{
    wire_cstr(w, item);
}

void wire_cstr_list(struct wire *w, const char *const **list)
{
    size_t count = w->out ? cstr_list_count(*list) : 0;
    void *items = wire_array(w, w->out ? *list : NULL, &count, sizeof(char *), cstr_layout);
    if (!w->out)
        *list = arena_grow(&w->arena, items, count, sizeof(char *));
}

void wire_fd(struct wire *w, int *fd)
{
    bool present = w->out && *fd >= 0;
    wire_bool(w, &present);
    if (!w->out)
        *fd = present && w->fds_read < w->fd_count ? w->fds[w->fds_read++] : -1;
    else if (present && w->fd_count < WIRE_MAX_FDS)
        w->fds[w->fd_count++] = *fd;
    else if (present)
        w->failed = true;
}
