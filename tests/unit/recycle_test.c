#include "tests/unit/check.h"

/* As the executable has it: under a sanitizer it would keep nothing. */
#undef __SANITIZE_ADDRESS__
#include "net/recycle.c" /* NOLINT(bugprone-suspicious-include) */

TEST(a_block_of_any_size_holds_its_bytes_and_comes_zeroed)
{
    for (size_t size = 0; size < 1200; size++) {
        recycle_give(memset(recycle_take(size), 'x', size));
        char *block = recycle_take_zeroed(size, 1);
        CHECK_INT(recycle_size(block), size);
        CHECK(!memchr(block, 'x', size));
        block = recycle_resize(memset(block, 'y', size), 2 * size + 1);
        block[size] = '\0';
        CHECK_INT(strspn(block, "y"), size);
        recycle_give(block);
    }
}

TEST(only_so_many_are_kept)
{
    void *blocks[2 * SHELF_BLOCKS];
    for (size_t i = 0; i < ARRAY_LEN(blocks); i++)
        blocks[i] = recycle_take(100);
    for (size_t i = 0; i < ARRAY_LEN(blocks); i++)
        recycle_give(blocks[i]);
    CHECK_INT(shelves[shelf_for(100)].count, SHELF_BLOCKS);
    CHECK(recycle_take(101) == blocks[SHELF_BLOCKS - 1]);
    recycle_give(blocks[SHELF_BLOCKS - 1]);
}

TEST(resizing_leaves_no_copy_behind)
{
    char *old = memset(recycle_take(100), 'x', 100);
    recycle_give(recycle_resize(old, 500));
    char *again = recycle_take(100);
    CHECK(again == old && !memchr(again, 'x', 100));
    recycle_give(again);
}
