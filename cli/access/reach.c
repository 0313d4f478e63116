#include "cli/access/reach.h"

#include "base/file.h"
#include "base/msg_link.h"
#include "base/paths.h"
#include "base/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int reach_folder(struct arena *arena, const char *sandbox, struct err *err)
{
    const char *path;
    if (!paths_sandbox(arena, sandbox, &path, err))
        return -1;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT)
        err_set(err, "sandbox '%s' not found; see 'ultari sandbox list'", sandbox);
    else if (folder < 0)
        err_set_errno(err, "cannot open %s", path);
    return folder;
}

/* Only a sandbox that lasts has files of its own. */
static void explain_silence(int folder, const char *sandbox, struct err *err)
{
    if (faccessat(folder, SANDBOX_FILES, F_OK, 0) == 0)
        err_set(err, "sandbox '%s' is not running; start it with 'ultari sandbox start %s'",
                sandbox, sandbox);
    else
        err_set(err,
                "sandbox '%s' is not running, as it lasted for one 'ultari run'; use this while "
                "that runs, or see 'ultari sandbox create'",
                sandbox);
}

int reach_supervisor(struct arena *arena, const char *sandbox, struct err *err)
{
    AUTO_CLOSE int folder = reach_folder(arena, sandbox, err);
    if (folder < 0)
        return -1;
    int supervisor = unix_connect(folder, SANDBOX_SOCKET);
    if (supervisor < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        explain_silence(folder, sandbox, err);
    else if (supervisor < 0)
        err_set_errno(err, "cannot reach sandbox '%s'", sandbox);
    return supervisor;
}
