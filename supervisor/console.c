#include "supervisor/console.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sysexits.h>
#include <unistd.h>

enum {
    BACKLOG_MAX = 1 << 30,
    /* More than a pipe or pty holds; a child left behind may never stop writing. */
    LAST_OUTPUT_MAX = 2 << 20,
    /* So few pieces fit in a socket even if the viewer is not reading. */
    PARTING_PIECES = 2,
};

struct viewer {
    struct list_link link;
    struct console *console;
    struct channel *channel;
    uint64_t position;
    bool may_skip;
    bool busy;   /* it owes us a TAKEN */
    bool typing; /* we owe it one */
    int backlog; /* output from before `position`, or -1 */
    size_t backlog_size;
};

static struct viewer *input_owner(const struct console *console)
{
    return LIST_ITEM(console->viewers.first, struct viewer, link);
}

static void tell_role(struct viewer *viewer)
{
    const struct console *console = viewer->console;
    if (console->running)
        channel_send(viewer->channel, MSG_ACCESS_ROLE, msg_role_layout,
                     &(struct msg_role){console->tty, viewer == input_owner(console)});
}

static void drop(void *owner)
{
    struct viewer *viewer = owner;
    struct console *console = viewer->console;
    bool owned_input = viewer == input_owner(console);
    list_remove(&console->viewers, &viewer->link);
    channel_free(viewer->channel);
    fd_close(&viewer->backlog);
    free(viewer);
    if (owned_input && console->viewers.count)
        tell_role(input_owner(console));
}

/* False if there was nothing to send. */
static bool send_next(struct viewer *viewer)
{
    const struct history *history = &viewer->console->history;
    if (viewer->backlog >= 0) {
        channel_send(viewer->channel, MSG_ACCESS_BACKLOG, msg_backlog_layout,
                     &(struct msg_backlog){viewer->backlog});
        fd_close(&viewer->backlog);
        viewer->backlog_size = 0;
        return true;
    }
    if (viewer->position == history->end)
        return false;
    struct msg_piece piece = history_at(history, viewer->position);
    channel_send(viewer->channel, MSG_ACCESS_OUTPUT, msg_piece_layout, &piece);
    viewer->position += piece.bytes.len;
    return true;
}

static void feed(struct viewer *viewer)
{
    if (!viewer->busy)
        viewer->busy = send_next(viewer);
}

static bool add_to_backlog(struct viewer *viewer, uint64_t until)
{
    const struct console *console = viewer->console;
    while (viewer->position < until) {
        if (viewer->backlog < 0 && console->folder)
            viewer->backlog = openat(*console->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
        struct msg_piece piece = history_at(&console->history, viewer->position);
        struct backlog_head head = {piece.is_stderr, (uint32_t)piece.bytes.len};
        viewer->backlog_size += sizeof head + piece.bytes.len;
        if (viewer->backlog_size > BACKLOG_MAX ||
            !fd_write_all(viewer->backlog, (struct str){(const char *)&head, sizeof head}) ||
            !fd_write_all(viewer->backlog, piece.bytes))
            return false;
        viewer->position += piece.bytes.len;
    }
    return true;
}

/* Drops the viewer, and gives false, if what it has yet to see cannot be kept. */
static bool keep_for(struct viewer *viewer, uint64_t until)
{
    if (add_to_backlog(viewer, until))
        return true;
    struct msg_report lost = msg_report_failed(
        EX_IOERR, "the command's output was not taken, and no more of it could be kept (the limit "
                  "is 1 GiB); read it faster, or have the command write to a file");
    channel_send(viewer->channel, MSG_PROCESS_REPORT, msg_report_layout, &lost);
    drop(viewer);
    return false;
}

static void record(struct console *console, struct msg_piece piece)
{
    history_add(&console->history, piece);
    uint64_t start = history_excess(&console->history);
    LIST_EACH(viewer, &console->viewers, struct viewer, link) {
        if (viewer->may_skip && viewer->position < start)
            viewer->position = start;
        if (keep_for(viewer, start))
            feed(viewer);
    }
    history_forget(&console->history, start);
}

/* Returns how much there was. */
static size_t read_output(struct console_output *output)
{
    struct console *console = output->console;
    char bytes[PIECE_MAX];
    ssize_t got = read(output->watch.fd, bytes, sizeof bytes);
    if (got > 0)
        record(console, (struct msg_piece){output == &console->outputs[1], {bytes, (size_t)got}});
    else if (got == 0 || errno != EAGAIN)
        loop_close(console->loop, &output->watch);
    return got > 0 ? (size_t)got : 0;
}

static void on_output(struct watch *watch, uint32_t events)
{
    (void)events;
    read_output(CONTAINER_OF(watch, struct console_output, watch));
}

static void pass_input(struct console *console)
{
    struct buf *typed = &console->typed;
    ssize_t sent = write(console->input, typed->ptr, typed->len);
    if (sent > 0 || errno != EAGAIN)
        buf_consume(typed, sent > 0 ? (size_t)sent : typed->len);
    if (typed->len && loop_watch(console->loop, &console->room, console->input, EPOLLOUT))
        return;
    loop_unwatch(console->loop, &console->room);
    buf_free(typed);
    struct viewer *owner = input_owner(console);
    if (owner && owner->typing) {
        owner->typing = false;
        channel_send(owner->channel, MSG_ACCESS_TAKEN, NULL, NULL);
    }
}

static void on_room(struct watch *watch, uint32_t events)
{
    struct console *console = CONTAINER_OF(watch, struct console, room);
    if (events & EPOLLHUP)
        console->typed.len = 0;
    pass_input(console);
}

static void close_input(struct console *console)
{
    loop_unwatch(console->loop, &console->room);
    buf_free(&console->typed);
    fd_close(&console->input);
}

static bool on_input(struct viewer *viewer, struct wire *w)
{
    struct console *console = viewer->console;
    struct msg_piece piece = {0};
    if (!wire_decode(w, msg_piece_layout, &piece) || viewer != input_owner(console) ||
        viewer->typing || piece.bytes.len > PIECE_MAX)
        return false;
    if (console->running && !piece.bytes.len) {
        close_input(console);
    } else if (console->running) {
        /* Each owner that leaves may add one piece to what the command has not read. */
        if (console->typed.len < HISTORY_MAX)
            buf_add(&console->typed, piece.bytes);
        viewer->typing = true;
        pass_input(console);
    }
    return true;
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct viewer *viewer = owner;
    struct msg_attach attach = {0};
    struct msg_control control = {0};
    if (type == MSG_ACCESS_TAKEN) {
        viewer->busy = send_next(viewer);
    } else if (type == MSG_ACCESS_ATTACH && wire_decode(w, msg_attach_layout, &attach)) {
        viewer->may_skip = attach.may_skip;
    } else if (type == MSG_PROCESS_CONTROL && wire_decode(w, msg_control_layout, &control)) {
        if (viewer == input_owner(viewer->console))
            viewer->console->control(viewer->console, control);
    } else {
        return type == MSG_ACCESS_INPUT && on_input(viewer, w);
    }
    return true;
}

static const struct channel_handler handler = {on_message, drop};

static void add_viewer(struct console *console, struct channel *client, bool may_skip)
{
    struct viewer *viewer = NEW(struct viewer);
    *viewer = (struct viewer){.console = console,
                              .channel = client,
                              .position = console->history.start,
                              .may_skip = may_skip,
                              .backlog = -1};
    list_append(&console->viewers, &viewer->link);
    channel_hand_over(client, &handler, viewer);
    tell_role(viewer);
    feed(viewer);
}

bool console_attach(struct console *console, struct channel *client, struct wire *w)
{
    struct msg_attach attach = {0};
    if (!wire_decode(w, msg_attach_layout, &attach))
        return false;
    add_viewer(console, client, attach.may_skip);
    return true;
}

bool console_adopt(struct console *console, int fd, struct err *err)
{
    struct channel *client = channel_open(console->loop, fd, &handler, NULL, err);
    if (client)
        add_viewer(console, client, false);
    return client;
}

static void watch_output(struct console *console, struct console_output *output, int fd)
{
    *output = (struct console_output){.watch.ready = on_output, .console = console};
    if (!fd_set_nonblocking(fd) || !loop_watch(console->loop, &output->watch, fd, EPOLLIN))
        fd_close(&fd);
}

void console_start(struct console *console, struct msg_report *started)
{
    console->running = true;
    console->tty = !started->piped;
    console->room.ready = on_room;
    if (console->tty) {
        console->input = fcntl(started->pty, F_DUPFD_CLOEXEC, 0);
        watch_output(console, &console->outputs[0], fd_take(&started->pty));
    } else {
        console->input = fd_take(&started->pipes[STDIN_FILENO]);
        watch_output(console, &console->outputs[0], fd_take(&started->pipes[STDOUT_FILENO]));
        watch_output(console, &console->outputs[1], fd_take(&started->pipes[STDERR_FILENO]));
    }
    if (!fd_set_nonblocking(console->input))
        fd_close(&console->input);
    LIST_EACH(viewer, &console->viewers, struct viewer, link)
        tell_role(viewer);
}

void console_remark(struct console *console, const char *text)
{
    LIST_EACH(viewer, &console->viewers, struct viewer, link)
        if (channel_queued(viewer->channel) < HISTORY_MAX)
            channel_send(viewer->channel, MSG_PROCESS_REMARK, msg_remark_layout,
                         &(struct msg_remark){text});
}

static void release_streams(struct console *console)
{
    if (!console->running)
        return;
    console->running = false;
    close_input(console);
    for (size_t i = 0; i < ARRAY_LEN(console->outputs); i++) {
        struct console_output *output = &console->outputs[i];
        for (size_t total = 0, got = 1; output->watch.active && got && total < LAST_OUTPUT_MAX;)
            total += got = read_output(output);
        int fd = output->watch.active ? output->watch.fd : -1;
        loop_unwatch(console->loop, &output->watch);
        discard_add(console->discard, fd);
    }
}

void console_finish(struct console *console, const struct msg_report *report)
{
    release_streams(console);
    LIST_EACH(viewer, &console->viewers, struct viewer, link) {
        for (int i = 0; i < PARTING_PIECES; i++)
            send_next(viewer);
        if (!keep_for(viewer, console->history.end))
            continue;
        send_next(viewer);
        channel_send(viewer->channel, MSG_PROCESS_REPORT, msg_report_layout, report);
    }
}

void console_dismiss(struct console *console)
{
    LIST_EACH(viewer, &console->viewers, struct viewer, link)
        drop(viewer);
}
