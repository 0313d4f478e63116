#include "base/map.h"

#include "base/mem.h"

#include <sys/auxv.h>

static uint64_t mix(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t seed;

/* A secret seed keeps a workload from choosing names that all collide. */
__attribute__((constructor)) static void choose_seed(void)
{
    uint64_t random[2];
    memcpy(random, (const void *)getauxval(AT_RANDOM), sizeof random); // NOLINT(*-int-to-ptr)
    seed = mix(random[0], random[1]);
}

static uint64_t hash_of(struct str key)
{
    uint64_t hash = seed ^ key.len;
    for (; key.len; key = str_skip(key, sizeof hash)) {
        uint64_t word = 0;
        if (key.len >= sizeof word)
            memcpy(&word, key.ptr, sizeof word);
        else
            for (size_t i = 0; i < key.len; i++)
                word = word << 8 | (uint8_t)key.ptr[i];
        hash = mix(hash ^ word, 0x9e3779b97f4a7c15U);
    }
    return hash;
}

/* The slot that holds key, or the free one where it belongs. */
static struct map_entry *slot_for(const struct map *map, struct str key, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct map_entry *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->value || (slot->hash == hash && str_eq(slot->key, key)))
            return slot;
    }
}

static void grow(struct map *map)
{
    struct map larger = {.capacity = size_max(map->capacity * 2, 8), .count = map->count};
    larger.slots = mem_alloc(larger.capacity, sizeof *larger.slots);
    MAP_EACH(entry, map)
        *slot_for(&larger, entry->key, entry->hash) = *entry;
    free(map->slots);
    *map = larger;
}

void *map_get(const struct map *map, struct str key)
{
    return map->count ? slot_for(map, key, hash_of(key))->value : NULL;
}

void map_put(struct map *map, struct str key, void *value)
{
    if (map->count >= map->capacity / 2)
        grow(map);
    uint64_t hash = hash_of(key);
    struct map_entry *slot = slot_for(map, key, hash);
    map->count += !slot->value;
    *slot = (struct map_entry){key, value, hash};
}

void *map_remove(struct map *map, struct str key)
{
    struct map_entry *slot = map->count ? slot_for(map, key, hash_of(key)) : NULL;
    void *value = slot ? slot->value : NULL;
    if (!value)
        return NULL;

    /* Pull back each later entry whose search would otherwise stop at the hole. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot - map->slots);
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - map->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole] = (struct map_entry){0};
    map->count--;
    return value;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

struct map_entry *map_next(const struct map *map, const struct map_entry *previous)
{
    for (size_t i = previous ? (size_t)(previous - map->slots) + 1 : 0; i < map->capacity; i++)
        if (map->slots[i].value)
            return &map->slots[i];
    return NULL;
}
