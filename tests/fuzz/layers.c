/* An image's layers change nothing beside its folder, and leave no set-id bit or device.
 *
 * Each line is an entry, as tar's letter for its type, its name, a space and its target or
 * contents. An empty line ends a layer, and '!' starts bytes that are taken as they are. */
#include "base/file.h"
#include "drivers/image/layer.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void add_tar_entry(struct buf *tar, struct str line)
{
    enum {
        BLOCK = 512,
        NAME_SIZE = 100,
        MODE = 100,
        SIZE = 124,
        SUM = 148,
        TYPE = 156,
        LINK = 157,
        MAGIC = 257
    };
    char block[BLOCK] = {0};
    struct str name, rest;
    str_cut(str_skip(line, 1), ' ', &name, &rest);
    rest = str_head(rest, BLOCK);
    size_t size = str_has(STR("123456"), line.ptr[0]) ? 0 : rest.len;
    memcpy(block, name.ptr, size_min(name.len, NAME_SIZE));
    memcpy(block + LINK, rest.ptr, size ? 0 : size_min(rest.len, NAME_SIZE));
    memcpy(block + MODE, "0006755", sizeof "0006755");
    memcpy(block + MAGIC, "ustar\00000", sizeof "ustar\00000");
    sprintf(block + SIZE, "%011zo", size);
    block[TYPE] = line.ptr[0];
    unsigned sum = (TYPE - SUM) * ' ';
    for (size_t i = 0; i < BLOCK; i++)
        sum += (uint8_t)block[i];
    sprintf(block + SUM, "%06o", sum);
    buf_add(tar, BYTES(block));
    if (size) {
        memcpy(memset(block, 0, BLOCK), rest.ptr, size);
        buf_add(tar, BYTES(block));
    }
}

static bool apply_next_layer(struct layers *onto, struct str *script)
{
    AUTO_BUF struct buf tar = {0};
    for (struct str line; script->len;) {
        if (str_consume(script, STR("!"))) {
            buf_add(&tar, *script);
            *script = STR("");
        }
        if (!str_next(script, '\n', &line) || !line.len)
            break;
        add_tar_entry(&tar, line);
    }
    AUTO_CLOSE int fd = memfd_create("layer", 0);
    CHECK(fd_write_all(fd, buf_str(&tar)) && lseek(fd, 0, SEEK_SET) == 0);
    return layer_apply(onto, &(struct layer){.fd = fd, .stacked = true}, &(struct err){""});
}

static void seed_layers(void)
{
    fuzz_seed(
        STR("5a/\n0a/b text\n2c ../../out\n1d a/b\n6e\n3f\n\n0a/.wh..wh..opq\n0.wh.d\n0./a/g/h i"));
    fuzz_seed(STR("5out\n0folder/secret text\n1a file\n0file text\n\n0folder/.wh.secret\n5file"));
    fuzz_seed(STR("Ln a/long/name\n0a b\nKn /out\n2c\n0c/d e"));
    fuzz_seed(STR("!\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0"));
    fuzz_seed(STR("!\x28\xb5\x2f\xfd\x20\0\x01\0\0"));
}

FUZZ_PREPARED(outside, 'l', layers, "", seed_layers, scratch_prepare)
{
    enum { LAYERS_MAX = 3 };
    scratch_enter();
    AUTO_CLOSE int root = open("/in", O_RDONLY);
    struct layers onto = {.root = root};
    for (int i = 0; i < LAYERS_MAX && input.len && apply_next_layer(&onto, &input);)
        i++;
    scratch_check_decoy();
    scratch_leave();
}
