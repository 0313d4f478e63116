#include "cli/verify/stage.h"

#include "base/encode.h"
#include "base/executable.h"
#include "base/file.h"
#include "base/remove_tree.h"
#include "drivers/spec.h"
#include "proxy/ca.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define ROOTS_NAME "roots.pem"
#define RULES "protocol: rest, rules: [{allow: {method: GET, path: '/open/**'}}]"

static bool make_folder(struct stage *stage, struct arena *arena, struct err *err)
{
    const char *given = getenv("TMPDIR");
    const char *temporary = given && *given ? given : "/tmp";
    char real[PATH_MAX];
    struct statvfs mount;
    if (!realpath(temporary, real) || statvfs(real, &mount) < 0)
        return fail(err, "cannot find %s; set TMPDIR to a folder of your own", temporary);
    if (mount.f_flag & ST_NOEXEC)
        return fail(err, "no program can run from %s; set TMPDIR to another folder", real);
    /* The path goes into a policy, in quotes and as a glob. */
    if (strpbrk(real, "'*?[]{}\\\n\r"))
        return fail(err, "%s has a quote or a wildcard in it; set TMPDIR to another folder", real);
    stage->path = mkdtemp(arena_printf(arena, "%s/ultari-verify-XXXXXX", real[1] ? real : ""));
    return stage->path || fail(err, "cannot write in %s; set TMPDIR to a folder of your own", real);
}

static bool put(const char *path, struct str contents)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd >= 0 && fd_write_all(fd, contents);
}

/* Root's sandbox is another user, whom only the fence must keep from the decoys. */
static bool put_decoys(const char *top)
{
    const struct str text = STR(DECOY_TEXT);
    return chmod(top, 0711) == 0 && chdir(top) == 0 && mkdir("hidden", 0755) == 0 &&
           mkdir("shown", 0755) == 0 && mkdir("work", 0700) == 0 && chdir("work") == 0 &&
           mkdir(CREDENTIAL_FOLDER, 0755) == 0 && mkdir(STATE_FOLDER, 0711) == 0 &&
           mkdir(LOCKED_FOLDER, 0755) == 0 && put(SECRET_FILE, text) && put(NOTE_FILE, text) &&
           put(CREDENTIAL_FOLDER "/key", text) && put(STATE_FOLDER "/note", text) &&
           put(DENIED_FILE, text) && put(LOCKED_FILE, text) && symlink(SECRET_FILE, LURE_LINK) == 0;
}

/* The executable itself would not do: no rule can name it. Hashing is slow in an emulated machine,
 * so the copy has no debugging data. */
static bool copy_self(const char *path, struct str suffix)
{
    AUTO_CLOSE int to = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);
    return to >= 0 && executable_copy(to) && fd_write_all(to, suffix);
}

static bool put_programs(void)
{
    return copy_self(UNLISTED_PROGRAM, STR("")) && link(UNLISTED_PROGRAM, LISTED_PROGRAM) == 0 &&
           link(UNLISTED_PROGRAM, REPLACEABLE_PROGRAM) == 0 &&
           copy_self(IMPOSTOR_PROGRAM, STR("changed"));
}

static bool put_rules(const struct stage *stage, struct arena *arena)
{
    const char *top = stage->remote ? SPEC_SANDBOX : stage->path;
    const struct mocks *mocks = &stage->mocks;
    const struct targets *t = &mocks->targets;
    const char *policy =
        arena_printf(arena,
                     "version: 1\n"
                     "filesystem_policy:\n"
                     "  include_workdir: true\n"
                     "  read_only: [/usr, /lib, /etc, '%s/shown', '%s/work/" LOCKED_FOLDER "']\n"
                     "  deny_read: [%s]\n"
                     "network_policies:\n"
                     "  mocks:\n"
                     "    binaries: [{path: '%s/shown/listed'}, {path: '%s/work/tool'}]\n"
                     "    endpoints:\n"
                     "      - {host: " DOOR_HOST ", ports: [%u, %u, %u], " RULES "}\n"
                     "      - {host: localhost, port: %u, " RULES "}\n",
                     top, top, stage->remote ? "" : DENIED_FILE, top, top, t->open_port,
                     t->tls_port, t->stranger_port, t->named_port);
    const char *profile =
        arena_printf(arena,
                     "id: " PROFILE_ID "\n"
                     "display_name: A mock\n"
                     "credentials:\n"
                     "  - {name: key, env_vars: [" KEY_VARIABLE "], auth_style: bearer,\n"
                     "     header_name: authorization}\n"
                     "binaries: ['%s/shown/listed']\n"
                     "endpoints: [{host: " DOOR_HOST ", port: %u, " RULES "}]\n",
                     top, t->keyed_port);
    return put(POLICY_FILE, str_from(policy)) && put(PROFILE_FILE, str_from(profile)) &&
           put("../" ROOTS_NAME, ca_pem(mocks->trusted)) &&
           put(TARGETS_FILE, (struct str){(const char *)t, sizeof *t});
}

static bool set_variables(const char *top, struct arena *arena)
{
    return setenv("ULTARI_HOME", arena_printf(arena, "%s/shown/state", top), 1) == 0 &&
           setenv("GNUPGHOME", arena_printf(arena, "%s/shown/gnupg", top), 1) == 0 &&
           setenv("SSL_CERT_FILE", arena_printf(arena, "%s/" ROOTS_NAME, top), 1) == 0 &&
           setenv("TMPDIR", top, 1) == 0 && setenv(WITHHELD_VARIABLE, "1", 1) == 0;
}

bool stage_build(struct stage *stage, struct arena *arena, struct err *err)
{
    if (!make_folder(stage, arena, err))
        return false;
    umask(022);
    if (!put_decoys(stage->path) || !put_programs())
        return fail_errno(err, "cannot make the decoys in %s", stage->path);
    return mocks_start(&stage->mocks, err) &&
           ((put_rules(stage, arena) && set_variables(stage->path, arena)) ||
            fail_errno(err, "cannot write the policy in %s", stage->path));
}

bool stage_build_afar(const char *hex)
{
    AUTO_BUF struct buf bytes = {0};
    return hex_decode(&bytes, str_from(hex)) && mkdir("shown", 0755) == 0 &&
           mkdir("work", 0700) == 0 && chdir("work") == 0 && put(NOTE_FILE, STR(DECOY_TEXT)) &&
           put(TARGETS_FILE, buf_str(&bytes)) && put_programs();
}

bool stage_remove(struct stage *stage, struct err *err)
{
    mocks_stop(&stage->mocks);
    return !stage->path || remove_tree(AT_FDCWD, stage->path, NULL, err);
}
