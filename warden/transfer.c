#include "warden/transfer.h"

#include "base/archive.h"
#include "base/mem.h"
#include "base/pathwalk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* What could be read has been sent. */
static bool send_tree(const char *typed, struct err *err)
{
    struct pathwalk walk = {0}, workdir = {0};
    if (!pathwalk_from_here(&workdir, ".") || !pathwalk_from_here(&walk, typed))
        return fail(err, "cannot download %s: %s", typed,
                    strerror(workdir.error ? workdir.error : walk.error));
    if (!path_in(walk.real, workdir.real))
        return fail(err,
                    "cannot download %s: it is outside the work directory; copy it into %s first",
                    typed, workdir.real);
    const char *slash = strrchr(walk.real, '/');
    AUTO_FREE char *parent = mem_cstr((struct str){walk.real, (size_t)(slash - walk.real) + 1});
    AUTO_CLOSE int folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct archive_source source = {.folder = folder, .name = slash + 1, .shown = typed};
    return archive_write(STDOUT_FILENO, &source, err) &&
           (!source.unreadable || fail(err, "not all of %s could be read", typed));
}

static bool receive_tree(const char *typed, const char *name, struct err *err)
{
    struct pathwalk walk = {0};
    if (!pathwalk_from_here(&walk, typed) && walk.error != ENOENT)
        return fail(err, "cannot upload to %s: %s", typed, strerror(walk.error));
    struct archive_destination destination = {.path = walk.real,
                                              .is_folder = str_ends(str_from(typed), STR("/")),
                                              .name = name,
                                              .merge = strcmp(name, ".") == 0};
    return archive_read(STDIN_FILENO, &destination, err);
}

int transfer_main(int argc, char **argv)
{
    struct err err = {
        "'transfer' runs inside a sandbox; use 'ultari sandbox upload' or 'download'"};
    if (argc == 4 && strcmp(argv[2], "send") == 0 && send_tree(argv[3], &err))
        return EXIT_SUCCESS;
    if (argc == 5 && strcmp(argv[2], "receive") == 0 && receive_tree(argv[3], argv[4], &err))
        return EXIT_SUCCESS;
    report("%s", err.text);
    return EXIT_FAILURE;
}
