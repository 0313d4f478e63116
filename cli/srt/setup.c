#include "cli/srt/setup.h"

#include "base/file.h"
#include "base/pathname.h"
#include "base/paths.h"
#include "cli/launch/launch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

const char *srt_absolute(const struct srt_setup *setup, struct str path)
{
    bool from_home = str_eq(path, STR("~")) || str_starts(path, STR("~/"));
    const char *anchor = from_home ? setup->home : str_starts(path, STR("/")) ? "" : setup->cwd;
    const char *whole =
        arena_printf(setup->arena, "%s/%.*s", anchor, STR_ARG(str_skip(path, from_home)));
    return pathname_tidy(setup->arena, str_from(whole));
}

static bool read_settings(struct srt_setup *setup, const char *file, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf warnings = {0};
    struct err cause;
    struct schema_reader reader = {setup->arena, file, &warnings, &cause};
    bool unsupported;
    if (!file_read(file, DOC_BYTES_MAX, &text, err))
        return false;
    if (!srt_settings_parse(&reader, buf_str(&text), &setup->settings, &unsupported))
        return fail(err, "%s", cause.text);
    (void)fprintf(stderr, "%.*s", STR_ARG(buf_str(&warnings)));
    setup->file = launch_absolute(setup->arena, file, err);
    return setup->file != NULL;
}

bool srt_load(struct arena *arena, const char *file, struct srt_setup *out, struct err *err)
{
    *out = (struct srt_setup){.arena = arena,
                              .cwd = launch_absolute(arena, "", err),
                              .home = paths_user_home(),
                              .settings = srt_defaults};
    if (!out->cwd)
        return false;
    if (!out->home)
        return fail(err, "there is no home folder; set HOME");
    if (file)
        return read_settings(out, file, err);
    /* A link that leads nowhere still says that rules were meant. */
    struct stat st;
    file = srt_absolute(out, STR("~/" SRT_SETTINGS_NAME));
    return (lstat(file, &st) < 0 && (errno == ENOENT || errno == ENOTDIR)) ||
           read_settings(out, file, err);
}
