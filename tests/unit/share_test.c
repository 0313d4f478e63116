#include "tests/unit/check.h"

#include "base/file.h"
#include "drivers/vm/kernel.h"
#include "drivers/vm/request.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static struct share *share;
static union {
    struct fuse_entry_out entry;
    struct fuse_open_out opened;
    struct fuse_attr_out attr;
    char bytes[4096];
} out;

#define BYTES(...) ((struct str){(const char *)&(__VA_ARGS__), sizeof(__VA_ARGS__)})
#define NOTHING STR("")

static void make_file(const char *path, struct str content)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);
    CHECK(fd >= 0 && fd_write_all(fd, content));
}

/* The share is "in"; "out" lies beside it, with links to it inside. */
static void begin(size_t max_idle)
{
    umask(0);
    CHECK(chdir(check_tmpdir()) == 0 && mkdir("in", 0755) == 0 && mkdir("out", 0755) == 0);
    make_file("out/secret", STR("secret"));
    CHECK(symlink("../out", "in/folder") == 0 && symlink("../out/secret", "in/file") == 0);
    CHECK((share = share_new(open("in", O_PATH), max_idle)));
}

/* Returns the error. The reply's room is split at a random place. */
static int ask(uint32_t opcode, uint64_t node, struct str fixed, struct str text)
{
    struct fuse_in_header head = {.opcode = opcode, .nodeid = node, .unique = 7};
    struct fuse_out_header answer;
    size_t cut = check_random_below(sizeof answer);
    struct iovec request[] = {
        {&head, sizeof head}, {(void *)fixed.ptr, fixed.len}, {(void *)text.ptr, text.len}};
    struct iovec reply[] = {
        {&answer, cut}, {(char *)&answer + cut, sizeof answer - cut}, {&out, sizeof out}};
    size_t len = share_answer(share, (struct pieces){request, 3}, (struct pieces){reply, 3});
    CHECK(len == answer.len && len <= sizeof answer + sizeof out && answer.unique == 7);
    return -answer.error;
}

static uint64_t look_up(uint64_t folder, const char *name)
{
    CHECK_INT(ask(FUSE_LOOKUP, folder, NOTHING, (struct str){name, strlen(name) + 1}), 0);
    return out.entry.nodeid;
}

TEST(no_name_or_link_leads_out)
{
    begin(100);
    CHECK_INT(ask(FUSE_LOOKUP, NODE_ROOT, NOTHING, STR("..\0")), EINVAL);
    CHECK_INT(ask(FUSE_LOOKUP, NODE_ROOT, NOTHING, STR("folder/secret\0")), EINVAL);
    CHECK_INT(ask(FUSE_LOOKUP, NODE_ROOT, NOTHING, STR("unended")), EINVAL);
    CHECK_INT(ask(FUSE_LOOKUP, look_up(NODE_ROOT, "folder"), NOTHING, STR("secret\0")), ENOTDIR);
    CHECK_INT(ask(FUSE_OPEN, look_up(NODE_ROOT, "file"), BYTES((struct fuse_open_in){0}), NOTHING),
              ENXIO);
    struct fuse_create_in create = {.flags = O_WRONLY | O_TRUNC};
    CHECK_INT(ask(FUSE_CREATE, NODE_ROOT, BYTES(create), STR("file\0")), ENXIO);
    CHECK_INT(ask(FUSE_READ, 0, BYTES((struct fuse_read_in){.size = 1}), NOTHING), EBADF);
    share_free(share);
}

TEST(files_are_found_again_after_their_descriptors_were_closed)
{
    begin(1);
    CHECK(mkdir("in/a", 0755) == 0 && mkdir("in/a/b", 0755) == 0);
    make_file("in/a/b/c", STR("12345"));
    uint64_t file = look_up(look_up(look_up(NODE_ROOT, "a"), "b"), "c");
    struct fuse_rename_in move = {NODE_ROOT};
    CHECK_INT(ask(FUSE_RENAME, NODE_ROOT, BYTES(move), STR("a\0z\0")), 0);
    look_up(NODE_ROOT, "file");
    CHECK_INT(ask(FUSE_GETATTR, file, NOTHING, NOTHING), 0);
    CHECK_INT(out.attr.attr.size, 5);

    look_up(NODE_ROOT, "file");
    make_file("in/other", STR(""));
    CHECK(rename("in/other", "in/z/b/c") == 0);
    CHECK_INT(ask(FUSE_GETATTR, file, NOTHING, NOTHING), ESTALE);
    share_free(share);
}

static uint32_t plausible_word(void)
{
    static const uint32_t words[] = {0,   0, 0, 0, 1, 2, 3, 5, 7, 9, 12, 07777, S_IFREG | 06755,
                                     0x3f};
    return words[check_random_below(ARRAY_LEN(words))];
}

static void ask_at_random(void)
{
    static const char *const names[] = {"a", "b", "file", "folder", "secret", "..", "../out", ""};
    static const struct {
        uint32_t opcode, size;
    } kinds[] = {{FUSE_LOOKUP, 0},  {FUSE_LOOKUP, 0},   {FUSE_SYMLINK, 0}, {FUSE_MKNOD, 16},
                 {FUSE_MKDIR, 8},   {FUSE_CREATE, 16},  {FUSE_RENAME, 8},  {FUSE_RENAME2, 16},
                 {FUSE_LINK, 8},    {FUSE_SETATTR, 88}, {FUSE_WRITE, 40},  {FUSE_FORGET, 8},
                 {FUSE_READDIR, 40}};
    uint32_t words[22];
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        words[i] = i % 2 && check_random_below(4) ? 0 : plausible_word();
    AUTO_BUF struct buf text = {0};
    for (int i = 0; i < 2; i++)
        buf_printf(&text, "%s%c", names[check_random_below(ARRAY_LEN(names))], 0);
    size_t kind = check_random_below(ARRAY_LEN(kinds) + 4);
    bool known = kind < ARRAY_LEN(kinds);
    uint64_t node =
        check_random_below(3) ? share->nodes.last_id - check_random_below(8) : NODE_ROOT;
    ask(known ? kinds[kind].opcode : (uint32_t)check_random_below(55), node,
        (struct str){(char *)words, known ? kinds[kind].size : check_random_below(sizeof words)},
        buf_str(&text));
}

TEST(random_requests_change_nothing_outside_and_set_no_id_bit)
{
    struct stat before[2], after[2], st;
    begin(3);
    CHECK(stat("out", &before[0]) == 0 && stat("out/secret", &before[1]) == 0);
    for (int i = 0; i < 20000; i++) {
        ask_at_random();
        CHECK(chmod("in", 0755) == 0);
        CHECK(lstat("in/a", &st) < 0 || !(st.st_mode & (S_ISUID | S_ISGID)));
    }
    CHECK(share->nodes.last_id > 50);
    CHECK(stat("out", &after[0]) == 0 && stat("out/secret", &after[1]) == 0);
    for (size_t i = 0; i < 2; i++)
        CHECK(memcmp(&before[i].st_ctim, &after[i].st_ctim, sizeof st.st_ctim) == 0);
    share_free(share);
}

TEST(a_kernels_modules_are_listed_after_what_they_need)
{
    char image[0x300] = {[0x202] = 'H', 'd', 'r', 'S', [0x20e] = 0x40, [0x240] = '6', '.', '8'};
    AUTO_ARENA struct arena arena = {0};
    struct kernel kernel;
    struct err err;
    CHECK(chdir(check_tmpdir()) == 0 && dir_create("lib/modules/6.8", 0755, &err) &&
          mkdir("boot", 0755) == 0);
    make_file("boot/vmlinuz", BYTES(image));
    make_file("lib/modules/6.8/modules.builtin", STR("kernel/virtio_console.ko\n"));
    make_file("lib/modules/6.8/modules.dep",
              STR("k/virtio_pci_x.ko:\nk/virtio_pci.ko.xz: k/ring.ko k/core.ko\n"));
    CHECK(!kernel_find("boot/vmlinuz", &arena, &kernel, &err));
    CHECK_CONTAINS(err.text, "has no virtiofs driver");

    make_file("lib/modules/6.8/modules.dep", STR("k/virtio_pci.ko.xz: k/ring.ko k/core.ko\n"
                                                 "k/virtiofs.ko: k/fuse.ko k/core.ko\n"));
    CHECK(kernel_find("boot/vmlinuz", &arena, &kernel, &err));
    AUTO_BUF struct buf order = {0};
    for (size_t i = 0; i < kernel.module_count; i++)
        buf_add(&order, str_from(strrchr(kernel.modules[i], '/')));
    CHECK_STR(buf_str(&order), "/core.ko/ring.ko/virtio_pci.ko.xz/fuse.ko/virtiofs.ko");
}
