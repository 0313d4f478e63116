#include "cli/access/streams.h"

#include "base/file.h"
#include "base/inode.h"
#include "cli/access/readonly.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static const char *const names[STDIO_COUNT] = {"standard input", "standard output",
                                               "standard error"};

struct stream {
    int fd, flags;
    struct stat status;
};

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, STDIO_COUNT);
}

/* We keep stderr for our own messages. */
static int take_stream(int fd)
{
    int taken = duplicate(fd);
    AUTO_CLOSE int null = fd == STDERR_FILENO ? -1 : open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null >= 0)
        dup2(null, fd);
    return taken;
}

/* Root's commands run as a user with no rights on the host; anyone else's, as themselves. */
static bool command_is_us(void)
{
    return geteuid() != 0;
}

static bool command_could_change(const struct stream *file)
{
    if (!command_is_us())
        return file->status.st_mode & S_IWOTH;
    return file->status.st_uid == geteuid() || access(fd_name(file->fd).text, W_OK) == 0;
}

static int give_input_file(struct streams *streams, const struct stream *file)
{
    if (!command_is_us() && !(file->status.st_mode & S_IROTH))
        return -1;
    if ((file->flags & O_ACCMODE) == O_RDWR || !command_could_change(file))
        return duplicate(file->fd);
    streams->input_copy = readonly_reopen(file->fd);
    return duplicate(streams->input_copy);
}

/* Returns a descriptor for the command, or -1 if the file must be relayed. Whoever holds a file
 * that is open for appending can switch that off, or truncate it. */
static int give_file(struct streams *streams, const struct stream *file)
{
    if (file->fd == STDIN_FILENO)
        return give_input_file(streams, file);
    return command_is_us() && !(file->flags & O_APPEND) ? duplicate(file->fd) : -1;
}

/* Even a pipe is relayed: through /proc, whoever holds one end can open the other, and so feed
 * commands to a shell that reads the same pipe, or read what other programs write to it. */
static bool relay(struct streams *streams, int fd, int *given, struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot relay %s", names[fd]);
    bool input = fd == STDIN_FILENO;
    AUTO_CLOSE int ours = ends[input ? 1 : 0];
    *given = ends[input ? 0 : 1];
    if (fchmod(ours, 0666) < 0 || !fd_set_nonblocking(ours))
        return fail_errno(err, "cannot relay %s", names[fd]);
    if (!input)
        return pump_output(&streams->pumps[fd], fd_take(&ours), take_stream(fd), err);
    streams->input_pipe = fd_take(&ours);
    return true;
}

static enum stdio_kind kind_of(struct stream *stream)
{
    stream->flags = fcntl(stream->fd, F_GETFL);
    if (stream->flags < 0 || stream->flags & O_PATH || fstat(stream->fd, &stream->status) < 0)
        return STDIO_CLOSED;
    if (S_ISCHR(stream->status.st_mode) && stream->status.st_rdev == makedev(1, 3))
        return STDIO_NULL;
    int wrong_way = stream->fd == STDIN_FILENO ? O_WRONLY : O_RDONLY;
    return (stream->flags & O_ACCMODE) == wrong_way ? STDIO_CLOSED : STDIO_GIVEN;
}

bool streams_open(struct streams *streams, struct msg_spawn *spawn, struct err *err)
{
    *streams = (struct streams){.input_pipe = -1, .input_copy = -1};
    struct stream all[STDIO_COUNT] = {{.fd = 0}, {.fd = 1}, {.fd = 2}};
    for (int fd = 0; fd < STDIO_COUNT; fd++)
        spawn->stdio[fd].fd = -1;
    for (int fd = 0; fd < STDIO_COUNT; fd++) {
        const struct stat *status = &all[fd].status, *output = &all[STDOUT_FILENO].status;
        int *given = &spawn->stdio[fd].fd;
        if (spawn->stdio[fd].kind != STDIO_TERMINAL)
            spawn->stdio[fd].kind = kind_of(&all[fd]);
        if (spawn->stdio[fd].kind != STDIO_GIVEN)
            continue;
        if (S_ISDIR(status->st_mode))
            return fail(err, "%s is a directory; redirect it from a file or a pipe", names[fd]);
        /* One relay for both keeps their order. */
        if (fd == STDERR_FILENO && streams->pumps[STDOUT_FILENO].running &&
            inode_eq(status, output))
            *given = duplicate(spawn->stdio[STDOUT_FILENO].fd);
        else if (S_ISREG(status->st_mode))
            *given = give_file(streams, &all[fd]);
        if (*given < 0 && !relay(streams, fd, given, err))
            return false;
    }
    return true;
}

bool streams_start(struct streams *streams, struct err *err)
{
    return streams->input_pipe < 0 ||
           pump_input(&streams->pumps[STDIN_FILENO], take_stream(STDIN_FILENO),
                      fd_take(&streams->input_pipe), err);
}

bool streams_start_on_pty(struct streams *streams, int pty, struct err *err)
{
    AUTO_CLOSE int master = pty;
    return pump_output(&streams->pumps[STDOUT_FILENO], duplicate(master),
                       take_stream(STDOUT_FILENO), err) &&
           pump_typing(&streams->pumps[STDIN_FILENO], take_stream(STDIN_FILENO), duplicate(master),
                       err);
}

bool streams_finish(struct streams *streams, bool patient, int *leftovers, struct err *err)
{
    if (streams->input_copy >= 0)
        lseek(STDIN_FILENO, lseek(streams->input_copy, 0, SEEK_CUR), SEEK_SET);
    fd_close(&streams->input_copy);
    fd_close(&streams->input_pipe);
    bool complete = true;
    for (int fd = 0; fd < STDIO_COUNT; fd++) {
        /* Input can be stuck only in reading a device, which nobody needs any more. */
        if (leftovers && fd != STDIN_FILENO)
            streams->pumps[fd].heir = &leftovers[fd];
        pump_finish(&streams->pumps[fd], patient && fd != STDIN_FILENO);
        errno = streams->pumps[fd].error;
        if (errno == ELOOP)
            complete = fail(err,
                            "the command keeps reading the file that its %s goes to; redirect it "
                            "to a file that the command does not read",
                            names[fd]);
        else if (errno)
            complete = fail_errno(err, "cannot %s %s", fd ? "write to" : "read", names[fd]);
    }
    return complete;
}
