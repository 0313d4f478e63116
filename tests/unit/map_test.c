#include "base/map.h"
#include "base/mem.h"
#include "tests/unit/check.h"

enum { KEYS = 300 };

TEST(a_map_agrees_with_an_array)
{
    AUTO_ARENA struct arena arena = {0};
    char *keys[KEYS];
    void *model[KEYS] = {0};
    for (size_t i = 0; i < KEYS; i++)
        keys[i] = arena_printf(&arena, "host-%zu.example", i);

    struct map map = {0};
    for (int step = 0; step < 50000; step++) {
        size_t i = check_random() % KEYS;
        CHECK(map_get(&map, str_from(keys[i])) == model[i]);
        if (check_random() % 2) {
            model[i] = keys[check_random() % KEYS];
            map_put(&map, str_from(keys[i]), model[i]);
        } else {
            CHECK(map_remove(&map, str_from(keys[i])) == model[i]);
            model[i] = NULL;
        }
    }
    size_t expected = 0, visited = 0;
    for (size_t i = 0; i < KEYS; i++)
        expected += model[i] != NULL;
    MAP_EACH(entry, &map)
        visited++;
    CHECK_INT(map.count, expected);
    CHECK_INT(visited, expected);
    map_free(&map);
}
