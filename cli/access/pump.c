#include "cli/access/pump.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/signals.h"
#include "cli/access/feedback.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum {
    CHUNK = 64 << 10,
    BULK = 1 << 20,           /* a stream this long gets pipes this large */
    PTY_CAPACITY = 256 << 10, /* more than a pty holds */
    FEEDBACK_STEP = 16 << 20, /* written to a file between looks for feedback */
    IMPATIENT_SECONDS = 1,
};

/* A running pump's own state. */
struct flow {
    struct pump *pump;
    char *buffer;
    mode_t type; /* of the caller's descriptor */
    size_t total;
    int discard;   /* /dev/null */
    bool fed_back; /* at the last look */
};

static mode_t file_type(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

enum wake { WAKE_READY, WAKE_STOP, WAKE_NO_READER };

static enum wake wait_for(const struct pump *pump, int readable)
{
    struct pollfd fds[] = {{readable, POLLIN, 0}, {pump->stop, POLLIN, 0}, {pump->to, 0, 0}};
    while (poll(fds, ARRAY_LEN(fds), -1) < 0)
        continue;
    if (fds[1].revents)
        return WAKE_STOP;
    return fds[2].revents ? WAKE_NO_READER : WAKE_READY;
}

/* Larger pipes mean fewer hand-overs. They are only an optimisation, and may be refused. */
static void count_bytes(struct flow *flow, size_t count)
{
    const int ends[] = {flow->pump->from, flow->pump->to};
    for (size_t i = 0; flow->total < BULK && flow->total + count >= BULK && i < 2; i++)
        if (fcntl(ends[i], F_GETPIPE_SZ) < BULK)
            fcntl(ends[i], F_SETPIPE_SZ, BULK);
    flow->total += count;
}

static void end_flow(struct flow *flow)
{
    fd_close(&flow->pump->from);
    fd_close(&flow->pump->to);
    free(flow->buffer);
}

/* A terminal that is not raw would add a second CR to the one that the pty put before each LF. */
static struct str fit_line_ends(int to, char *text, size_t len)
{
    struct termios modes;
    if (tcgetattr(to, &modes) < 0 || (modes.c_oflag & (OPOST | ONLCR)) != (OPOST | ONLCR))
        return (struct str){text, len};
    size_t kept = 0;
    for (size_t i = 0; i < len; i++)
        if (text[i] != '\r' || i + 1 == len || text[i + 1] != '\n')
            text[kept++] = text[i];
    return (struct str){text, kept};
}

/* Whole lines, in pieces that a pipe takes at once, so other writers to it split none. */
static bool write_lines(int pipe, struct str text)
{
    while (text.len) {
        struct str piece = str_head(text, PIPE_BUF);
        if (piece.len < text.len)
            piece = str_head(piece, str_find_last(piece, '\n') + 1);
        if (!fd_write_all(pipe, piece))
            return false;
        text = str_skip(text, piece.len);
    }
    return true;
}

/* Returns how much was passed on; 0 at the end of the stream; -1 if there is nothing yet. */
static ssize_t copy_out(struct flow *flow)
{
    struct pump *pump = flow->pump;
    ssize_t got = read(pump->from, flow->buffer, CHUNK);
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? -1 : 0;
    struct str text = flow->type == S_IFCHR ? fit_line_ends(pump->to, flow->buffer, (size_t)got)
                                            : (struct str){flow->buffer, (size_t)got};
    if (flow->type == S_IFIFO ? write_lines(pump->to, text) : fd_write_all(pump->to, text))
        return got;
    pump->error = errno == EPIPE || errno == ECONNRESET ? 0 : errno;
    return 0;
}

static ssize_t splice_out(const struct pump *pump)
{
    for (;;) {
        ssize_t moved = splice(pump->from, NULL, pump->to, NULL, BULK, SPLICE_F_NONBLOCK);
        if (moved >= 0 || errno != EAGAIN)
            return moved < 0 ? 0 : moved;
        if (!fd_unread(pump->from))
            return -1;
        poll(&(struct pollfd){pump->to, POLLOUT, 0}, 1, -1);
    }
}

/* Feedback must last from one look to the next: a glance at one's own log is none. */
static bool runs_away(struct flow *flow, size_t moved)
{
    if (flow->type != S_IFREG || flow->total % FEEDBACK_STEP + moved < FEEDBACK_STEP)
        return false;
    bool before = flow->fed_back;
    flow->fed_back = feedback_exists(flow->pump->from, flow->pump->to);
    return before && flow->fed_back;
}

/* Splicing spends a slot of the pipe on each write, however small, so short output is copied:
 * a caller that reads only after we exit expects the pipe to hold as much as ever. */
static ssize_t move_out(struct flow *flow)
{
    bool bulk = flow->type == S_IFIFO && flow->total >= BULK;
    ssize_t moved = bulk ? splice_out(flow->pump) : copy_out(flow);
    if (moved > 0 && runs_away(flow, (size_t)moved)) {
        flow->pump->error = ELOOP;
        return 0;
    }
    count_bytes(flow, moved > 0 ? (size_t)moved : 0);
    return moved;
}

static void *run_output(void *argument)
{
    struct pump *pump = argument;
    struct flow flow = {pump, mem_resize(NULL, CHUNK, 1), file_type(pump->to), .discard = -1};
    enum wake wake;
    while ((wake = wait_for(pump, pump->from)) == WAKE_READY && move_out(&flow))
        continue;
    if (wake == WAKE_STOP) {
        /* Bounded, as a child that the command left behind may never stop writing. */
        size_t end = flow.total + (isatty(pump->from) ? PTY_CAPACITY : fd_unread(pump->from));
        while (flow.total < end && move_out(&flow) > 0)
            continue;
        if (pump->heir)
            *pump->heir = fd_take(&pump->from);
    }
    end_flow(&flow);
    return NULL;
}

/* Copies the next input to the command's empty pipe, leaving it in the source if that can be. */
static ssize_t lend(struct flow *flow)
{
    const struct pump *pump = flow->pump;
    if (flow->type == S_IFIFO)
        return tee(pump->from, pump->to, BULK, SPLICE_F_NONBLOCK);
    size_t room = size_min(CHUNK, (size_t)fcntl(pump->to, F_GETPIPE_SZ));
    ssize_t got;
    if (flow->type == S_IFSOCK)
        got = recv(pump->from, flow->buffer, room, MSG_PEEK | MSG_DONTWAIT);
    else if (flow->type == S_IFREG)
        got = pread(pump->from, flow->buffer, room, lseek(pump->from, 0, SEEK_CUR));
    else
        got = read(pump->from, flow->buffer, room);
    return got > 0 ? write(pump->to, flow->buffer, (size_t)got) : got;
}

/* Removes from the source what the command has read. False if that would be lent again. */
static bool settle(struct flow *flow, size_t count)
{
    int from = flow->pump->from;
    count_bytes(flow, count);
    if (count && flow->type == S_IFIFO)
        return splice(from, NULL, flow->discard, NULL, count, SPLICE_F_NONBLOCK) >= 0 ||
               errno == EAGAIN;
    if (count && flow->type == S_IFSOCK)
        return recv(from, flow->buffer, count, MSG_DONTWAIT) >= 0 || errno == EAGAIN;
    return flow->type != S_IFREG || lseek(from, (off_t)count, SEEK_CUR) >= 0;
}

/* A pipe polls as writable long before it is empty; only SIGIO tells of every read. */
static int watch_reads(int pipe)
{
    sigset_t io = signals_only(SIGIO);
    struct f_owner_ex owner = {F_OWNER_TID, gettid()};
    if (fcntl(pipe, F_SETOWN_EX, &owner) < 0 || fcntl(pipe, F_SETFL, O_NONBLOCK | O_ASYNC) < 0)
        return -1;
    return signals_open(&io);
}

/* False on an error, with errno. */
static bool lend_all(struct flow *flow, int reads)
{
    const struct pump *pump = flow->pump;
    enum wake wake = WAKE_READY;
    while (wake == WAKE_READY && wait_for(pump, pump->from) == WAKE_READY) {
        ssize_t lent = lend(flow);
        if (lent == 0 || (lent < 0 && errno != EAGAIN))
            return lent == 0 || errno == EPIPE;
        struct signalfd_siginfo info;
        while (fd_unread(pump->to) && (wake = wait_for(pump, reads)) == WAKE_READY)
            signals_next(reads, &info);
        if (lent > 0 && !settle(flow, (size_t)lent - size_min((size_t)lent, fd_unread(pump->to))))
            return false;
    }
    return true;
}

static void *run_input(void *argument)
{
    struct pump *pump = argument;
    AUTO_CLOSE int discard = open("/dev/null", O_WRONLY | O_CLOEXEC);
    AUTO_CLOSE int reads = discard < 0 ? -1 : watch_reads(pump->to);
    struct flow flow = {pump, mem_resize(NULL, CHUNK, 1), file_type(pump->from),
                        .discard = discard};
    if (reads < 0 || !lend_all(&flow, reads))
        pump->error = errno;
    end_flow(&flow);
    return NULL;
}

static bool type_all(const struct pump *pump, struct str keys)
{
    while (keys.len) {
        struct pollfd fds[] = {{pump->to, POLLOUT, 0}, {pump->stop, POLLIN, 0}};
        poll(fds, ARRAY_LEN(fds), -1);
        ssize_t sent = write(pump->to, keys.ptr, keys.len);
        if (fds[1].revents || (sent < 0 && errno != EAGAIN))
            return false;
        keys = str_skip(keys, sent < 0 ? 0 : (size_t)sent);
    }
    return true;
}

static void *run_typing(void *argument)
{
    struct pump *pump = argument;
    struct flow flow = {.pump = pump, .buffer = mem_resize(NULL, CHUNK, 1)};
    for (bool line_open = false; wait_for(pump, pump->from) == WAKE_READY;) {
        ssize_t got = read(pump->from, flow.buffer, CHUNK);
        /* Within a line, the first Ctrl-D only passes that line on. */
        struct str keys = got > 0 ? (struct str){flow.buffer, (size_t)got}
                                  : str_head(STR("\4\4"), line_open ? 2 : 1);
        if (!type_all(pump, keys) || got <= 0)
            break;
        line_open = !str_ends(keys, STR("\n"));
    }
    end_flow(&flow);
    return NULL;
}

static bool start(struct pump *pump, void *(*run)(void *), int from, int to, struct err *err)
{
    *pump = (struct pump){.from = from, .to = to, .stop = eventfd(0, EFD_CLOEXEC)};
    if (from >= 0 && to >= 0 && pump->stop >= 0)
        pump->running = (errno = pthread_create(&pump->thread, NULL, run, pump)) == 0;
    if (pump->running)
        return true;
    fd_close(&pump->from);
    fd_close(&pump->to);
    fd_close(&pump->stop);
    return fail_errno(err, "cannot relay the command's streams");
}

bool pump_typing(struct pump *pump, int from, int to, struct err *err)
{
    return start(pump, run_typing, from, to, err);
}

bool pump_output(struct pump *pump, int from, int to, struct err *err)
{
    return start(pump, run_output, from, to, err);
}

bool pump_input(struct pump *pump, int from, int to, struct err *err)
{
    return start(pump, run_input, from, to, err);
}

void pump_finish(struct pump *pump, bool patient)
{
    if (!pump->running)
        return;
    pump->running = false;
    eventfd_write(pump->stop, 1);
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += IMPATIENT_SECONDS;
    if (!(patient ? pthread_join(pump->thread, NULL)
                  : pthread_timedjoin_np(pump->thread, NULL, &limit)))
        fd_close(&pump->stop);
}
