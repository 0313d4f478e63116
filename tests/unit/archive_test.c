#include "base/archive.h"

#include "base/file.h"
#include "base/mem.h"
#include "tests/unit/check.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void add(struct buf *stream, enum archive_kind kind, struct str name, const char *content)
{
    struct archive_head head = {.kind = (uint16_t)kind,
                                .mode = 06755,
                                .name_len = (uint32_t)name.len,
                                .size = strlen(content)};
    buf_add(stream, (struct str){(const char *)&head, sizeof head});
    buf_add(stream, name);
    buf_add(stream, str_from(content));
}

/* Into "in/top" of the test's folder, which becomes the current one. */
static bool receive(struct str stream)
{
    static const char *folder;
    folder = folder ? folder : check_tmpdir();
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int in = memfd_create("stream", MFD_CLOEXEC);
    CHECK(chdir(folder) == 0 && fd_write_all(in, stream) && lseek(in, 0, SEEK_SET) == 0);
    struct archive_destination to = {arena_printf(&arena, "%s/in", folder), true, .name = "top"};
    struct err err;
    return archive_read(in, &to, &err);
}

static int count_entries(const char *path)
{
    DIR *entries = opendir(path);
    int count = -2;
    while (entries && readdir(entries))
        count++;
    if (entries)
        closedir(entries);
    return count;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

TEST(the_reader_names_the_top_and_drops_set_id_bits)
{
    AUTO_BUF struct buf stream = {0};
    add(&stream, ARCHIVE_FILE, STR("../other"), "data");
    CHECK(!receive(str_head(buf_str(&stream), stream.len - 1)));
    CHECK_INT(count_entries("in"), 0);
    CHECK(receive(buf_str(&stream)));
    struct stat status;
    CHECK(stat("in/top", &status) == 0);
    CHECK_INT(status.st_mode & 07777, 0755);
    CHECK_INT(count_entries("."), 1);
}

TEST(no_stream_writes_outside_the_destination)
{
    static const struct str names[] = {STR_INIT("a"),    STR_INIT("b"),    STR_INIT("a"),
                                       STR_INIT(".."),   STR_INIT("../x"), STR_INIT("a/x"),
                                       STR_INIT("..\0"), STR_INIT("b")};
    static const char *const targets[] = {"..", "../..", "../x"};
    for (int round = 0; round < 500; round++) {
        AUTO_BUF struct buf stream = {0};
        add(&stream, ARCHIVE_FOLDER, STR("top"), "");
        for (int i = 0; i < 5; i++) {
            enum archive_kind kind = ARCHIVE_FILE + check_random() % 4;
            add(&stream, kind, names[check_random() % ARRAY_LEN(names)],
                kind <= ARCHIVE_LINK ? targets[check_random() % ARRAY_LEN(targets)] : "");
        }
        (void)receive(buf_str(&stream));
        CHECK_INT(count_entries("."), 1);
        CHECK_INT(count_entries("in"), 1);
        CHECK(nftw("in", remove_one, 8, FTW_DEPTH | FTW_PHYS) == 0);
    }
}
