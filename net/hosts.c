#include "net/hosts.h"

#include "net/resolver.h"

struct entry {
    struct address *addresses;
    size_t count;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static struct str next_word(struct str *line)
{
    *line = str_trim(*line);
    size_t len = 0;
    while (len < line->len && !is_blank(line->ptr[len]))
        len++;
    struct str word = str_head(*line, len);
    *line = str_skip(*line, len);
    return word;
}

static void add(struct hosts *hosts, struct str written, const struct address *address)
{
    const char *lower = arena_lower(&hosts->arena, written);
    struct str name = {lower, written.len - str_ends(written, STR("."))};

    struct entry *entry = map_get(&hosts->names, name);
    if (!entry) {
        entry = ARENA_NEW(&hosts->arena, struct entry);
        map_put(&hosts->names, name, entry);
    }
    for (size_t i = 0; i < entry->count; i++)
        if (address_eq(&entry->addresses[i], address))
            return;
    if (entry->count < RESOLVER_MAX_ADDRESSES)
        *ARENA_PUSH(&hosts->arena, entry->addresses, entry->count) = *address;
}

void hosts_parse(struct hosts *hosts, struct str text)
{
    hosts_free(hosts);
    str_consume(&text, STR("\xef\xbb\xbf"));
    for (struct str line; str_next(&text, '\n', &line);) {
        line = str_head(line, str_find(line, '#'));
        struct address address;
        if (!address_parse(next_word(&line), &address))
            continue;
        for (struct str name; (name = next_word(&line)).len > 0;)
            add(hosts, name, &address);
    }
}

void hosts_free(struct hosts *hosts)
{
    map_free(&hosts->names);
    arena_free(&hosts->arena);
    *hosts = (struct hosts){0};
}

size_t hosts_find(const struct hosts *hosts, struct str name, const struct address **addresses)
{
    const struct entry *entry = map_get(&hosts->names, name);
    *addresses = entry ? entry->addresses : NULL;
    return entry ? entry->count : 0;
}
