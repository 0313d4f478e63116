#include "cli/access/helper.h"

#include "base/file.h"
#include "cli/access/reach.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { PIPE_SIZE = 1 << 20 };

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct helper *helper = owner;
    struct msg_report news = {0};
    struct msg_remark remark = {0};
    if (type == MSG_PROCESS_REMARK && wire_decode(w, msg_remark_layout, &remark)) {
        err_set(&helper->failure, "%s", remark.text);
        return true;
    }
    if (type != MSG_PROCESS_REPORT || !wire_decode(w, msg_report_layout, &news))
        return false;
    msg_report_close(&news);
    helper->succeeded = news.state == JOB_EXITED && !news.code;
    if (news.state == JOB_FAILED)
        err_set(&helper->failure, "%s", news.text);
    return true;
}

static void on_lost(void *owner)
{
    loop_stop(&((struct helper *)owner)->loop);
}

/* Skipped files are shown as they come. Anything else may turn out to be why the job failed. */
static void *listen_to_job(void *argument)
{
    struct helper *helper = argument;
    FILE *lines = fdopen(helper->complaints, "r");
    char line[sizeof helper->failure.text];
    while (lines && fgets(line, sizeof line, lines)) {
        struct str text = str_trim(str_from(line));
        str_consume(&text, STR("ultari: "));
        if (str_starts(text, STR("skipped ")))
            report("%.*s", STR_ARG(text));
        else
            err_set(&helper->failure, "%.*s", STR_ARG(text));
    }
    if (lines)
        (void)fclose(lines);
    return NULL;
}

static bool give_pipe(struct msg_spawn *spawn, int stream, int *ours)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    spawn->stdio[stream].kind = STDIO_GIVEN;
    spawn->stdio[stream].fd = ends[stream != STDIN_FILENO];
    *ours = ends[stream == STDIN_FILENO];
    return true;
}

static void release(struct helper *helper)
{
    fd_close(&helper->stream);
    channel_free(helper->supervisor);
    loop_free(&helper->loop);
}

bool helper_start(struct helper *helper, struct arena *arena, const char *sandbox, int stream,
                  const char *const *argv, struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    *helper = (struct helper){.stream = -1, .complaints = -1};
    AUTO_CLOSE int socket = reach_supervisor(arena, sandbox, err);
    if (socket < 0 || !loop_init(&helper->loop, err))
        return false;
    (void)signal(SIGPIPE, SIG_IGN);
    struct msg_spawn spawn = {.argv = argv,
                              .way = SPAWN_HELPER,
                              .stdio = {{STDIO_NULL, -1}, {STDIO_NULL, -1}, {STDIO_NULL, -1}}};
    msg_spawn_inherit(&spawn);
    helper->supervisor = channel_open(&helper->loop, fd_take(&socket), &handler, helper, err);
    bool started = helper->supervisor && give_pipe(&spawn, stream, &helper->stream) &&
                   give_pipe(&spawn, STDERR_FILENO, &helper->complaints) &&
                   pthread_create(&helper->listener, NULL, listen_to_job, helper) == 0;
    if (started) {
        fcntl(helper->stream, F_SETPIPE_SZ, PIPE_SIZE);
        channel_send(helper->supervisor, MSG_PROCESS_SPAWN, msg_spawn_layout, &spawn);
    } else {
        err_set_errno(err, "cannot start the transfer");
        fd_close(&helper->complaints);
        release(helper);
    }
    msg_spawn_close(&spawn);
    return started;
}

bool helper_finish(struct helper *helper, bool our_half, struct err *err)
{
    struct pollfd peer = {.fd = helper->stream};
    bool left_first = our_half || poll(&peer, 1, 0) > 0;
    fd_close(&helper->stream);
    pthread_join(helper->listener, NULL);
    loop_run(&helper->loop);
    release(helper);
    if (helper->succeeded || !left_first)
        return our_half;
    return fail(err, "%s",
                helper->failure.text[0] ? helper->failure.text
                                        : "the transfer was ended in the sandbox; try again");
}
