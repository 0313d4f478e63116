#include "warden/names.h"

struct name {
    struct str text;
    uint32_t address;
};

uint32_t names_address(struct names *names, struct str name)
{
    struct name *entry = map_get(&names->by_name, name);
    if (entry)
        return entry->address;
    if (names->count == names->capacity)
        return 0;

    entry = ARENA_NEW(&names->arena, struct name);
    entry->text = arena_str(&names->arena, name);
    entry->address = names->first + (uint32_t)names->count;
    *ARENA_PUSH(&names->arena, names->in_order, names->count) = entry;
    map_put(&names->by_name, entry->text, entry);
    return entry->address;
}

struct str names_host(const struct names *names, const struct address *address,
                      char text[ADDRESS_TEXT_SIZE])
{
    uint32_t index = address_v4(address) - names->first;
    if (!address_is_v4(address) || index >= names->count)
        return str_from(address_format(address, text));
    return names->in_order[index]->text;
}

void names_free(struct names *names)
{
    map_free(&names->by_name);
    arena_free(&names->arena);
}
