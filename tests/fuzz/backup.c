/* The file that `restore` reads. */
#include "base/digest.h"
#include "base/file.h"
#include "cli/backup_file.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

#define WRAPPER "{\"format\":\"ultari-backup\",\"version\":1,"

static struct err err;

/* True if it is a plain one. The passphrase is empty, since stretching one takes too long, and so
 * nothing may open when one is given. */
static bool read_backup(struct arena *arena, struct str text, struct str *contents)
{
    static const struct flag flag = {.name = "passphrase-file"};
    struct args args = {.uses = &(struct flag_use){&flag, "/dev/null"}, .use_count = 1};
    AUTO_CLOSE int fd = memfd_create("backup", 0);
    yyjson_val *found = NULL;
    CHECK(fd_write_all(fd, text) && !backup_file_read(&args, fd_name(fd).text, &found, &err));
    args.use_count = 0;
    if (found) {
        CHECK(backup_file_read(&args, fd_name(fd).text, &found, &err));
        *contents = json_object_text(arena, found);
    }
    arena_free(&args.arena);
    return found;
}

static void seed_backups(void)
{
    fuzz_seed(STR("{\"contents\":{\"setting\":{\"a\":\"\\u00e9\"},\"hook\":[1.5,null]}}"));
    fuzz_seed(STR("{\"kdf\":\"pbkdf2-hmac-sha256\",\"rounds\":1,\"sealed\":\"YQ==\","
                  "\"salt\":\"000102030405060708090a0b0c0d0e0f\"}"));
    fuzz_seed(STR("\xef\xbb\xbf" WRAPPER "\"sha256\":\"00\",\"backup\":{\"contents\":{}}}"));
}

/* The input is tried as the file, and as what a file with the right checksum wraps. */
FUZZ_PART(outside, 'b', backup, "", seed_backups)
{
    AUTO_ARENA struct arena arena = {0};
    struct str contents;
    yyjson_val *backup;
    CHECK(!read_backup(&arena, input, &contents) || str_contains(input, STR("ultari-backup")));
    if (!json_parse(&arena, input, &backup, &err) || !yyjson_is_obj(backup))
        return;
    const char *file =
        arena_printf(&arena, WRAPPER "\"sha256\":\"%s\",\r\n\"backup\":%.*s}",
                     digest_hex(json_object_text(&arena, backup)).text, STR_ARG(input));
    yyjson_val *plain = yyjson_obj_get(backup, "contents");
    if (read_backup(&arena, str_from(file), &contents))
        CHECK_STR(contents, json_object_text(&arena, plain));
    else
        CHECK(!plain || !json_parse(&arena, str_from(file), &backup, &err));
}
