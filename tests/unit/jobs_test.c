#include "supervisor/jobs.h"

#include "tests/unit/check.h"

#include <signal.h>
#include <sys/socket.h>

/* A client or the warden, which writes down what it is told. */
struct peer {
    struct channel *channel;
    struct buf heard;
};

static struct loop loop;
static struct jobs *jobs;
static struct channel *to_warden;
static struct peer warden, clients[2], owner;

static void hear_spawn(struct peer *peer, struct wire *w)
{
    struct msg_spawn spawn = {0};
    CHECK(wire_decode(w, msg_spawn_layout, &spawn));
    buf_printf(&peer->heard, "spawn %u %s in %s", spawn.job, spawn.argv[0], spawn.directory);
    for (const char *const *variable = spawn.env; *variable; variable++)
        buf_printf(&peer->heard, " %s", *variable);
}

static bool on_peer_message(void *context, uint16_t type, struct wire *w)
{
    struct peer *peer = context;
    struct msg_control control = {0};
    struct msg_report report = {0};
    struct msg_remark remark = {0};
    if (type == MSG_PROCESS_SPAWN)
        hear_spawn(peer, w);
    if (type == MSG_PROCESS_CONTROL && wire_decode(w, msg_control_layout, &control))
        buf_printf(&peer->heard, "%s %u %d", control.action == JOB_ABANDON ? "abandon" : "signal",
                   control.job, control.signal);
    if (type == MSG_PROCESS_REPORT && wire_decode(w, msg_report_layout, &report))
        buf_printf(&peer->heard, "report %d %s", report.code, report.text);
    if (type == MSG_PROCESS_REMARK && wire_decode(w, msg_remark_layout, &remark))
        buf_printf(&peer->heard, "%s", remark.text);
    buf_add_char(&peer->heard, ';');
    return true;
}

static void on_peer_lost(void *context)
{
    buf_add(&((struct peer *)context)->heard, STR("closed"));
}

static bool on_warden_message(void *context, uint16_t type, struct wire *w)
{
    (void)context;
    return jobs_from_warden(jobs, type, w);
}

static void on_ended(void *context, struct job *job, const struct msg_report *report)
{
    buf_printf(&((struct peer *)context)->heard, "ended %d;", report->code);
    job_notice(job, "summary");
}

static void on_event(struct event_sink *sink, const struct event *event)
{
    (void)sink;
    event_format(event, &owner.heard);
    buf_add_char(&owner.heard, ';');
}

/* Returns the other end. */
static int connect_peer(struct peer *peer)
{
    static const struct channel_handler handler = {on_peer_message, on_peer_lost};
    struct err err;
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    peer->channel = channel_open(&loop, ends[0], &handler, peer, &err);
    return ends[1];
}

static void set_up(void)
{
    static const struct channel_handler handler = {on_warden_message, on_peer_lost};
    static struct event_sink events = {on_event};
    struct err err;
    CHECK(loop_init(&loop, &err));
    jobs = jobs_new(&(struct jobs_config){
        .loop = &loop, .events = &events, .ended = on_ended, .owner = &owner});
    to_warden = channel_open(&loop, connect_peer(&warden), &handler, &owner, &err);
    for (size_t i = 0; i < ARRAY_LEN(clients); i++)
        CHECK(jobs_adopt(jobs, connect_peer(&clients[i]), &err));
}

static void make_ready(void)
{
    static const char *const env[] = {"A=base", "AB=base", NULL};
    jobs_ready(jobs, to_warden, env, "/base");
}

/* What the peer has been told since the last call. */
static struct str heard(struct peer *peer)
{
    for (int round = 0; round < 6; round++)
        loop_step(&loop, 0);
    struct str text = buf_str(&peer->heard);
    peer->heard.len = 0;
    return text;
}

static void spawn(struct peer *client, const char *program, const char *directory)
{
    struct msg_spawn message = {.argv = (const char *[]){program, NULL},
                                .env = (const char *[]){"A=1", "C=2", "A=3", NULL},
                                .directory = directory,
                                .stdio = {{.fd = -1}, {.fd = -1}, {.fd = -1}}};
    channel_send(client->channel, MSG_PROCESS_SPAWN, msg_spawn_layout, &message);
}

static void send_signal(struct peer *client, uint32_t job, int signal)
{
    channel_send(client->channel, MSG_PROCESS_CONTROL, msg_control_layout,
                 &(struct msg_control){job, JOB_SIGNAL, .signal = signal});
}

static void report_state(uint32_t job, enum job_state state, uint8_t code)
{
    struct msg_report report = {job, state, .pid = 7, .pty = -1, .code = code, .text = "tool"};
    channel_send(warden.channel, MSG_PROCESS_REPORT, msg_report_layout, &report);
}

static void start_both(void)
{
    set_up();
    make_ready();
    spawn(&clients[0], "first", NULL);
    spawn(&clients[1], "second", NULL);
    heard(&warden);
}

TEST(requests_wait_for_the_fence_and_get_its_defaults)
{
    set_up();
    spawn(&clients[0], "first", NULL);
    CHECK_STR(heard(&warden), "");
    make_ready();
    CHECK_STR(heard(&warden), "spawn 1 first in /base A=3 AB=base C=2;");
    spawn(&clients[1], "second", "/own");
    CHECK_STR(heard(&warden), "spawn 2 second in /own A=3 AB=base C=2;");
}

TEST(each_client_has_only_its_own_job)
{
    start_both();
    send_signal(&clients[1], 1, SIGTERM);
    CHECK_STR(heard(&warden), "signal 2 15;");
    report_state(2, JOB_STARTED, 0);
    report_state(2, JOB_STARTED, 0);
    report_state(9, JOB_EXITED, 1);
    report_state(2, JOB_EXITED, 3);
    report_state(2, JOB_EXITED, 4);
    CHECK_STR(heard(&clients[1]), "report 0 tool;report 3 tool;summary;closed");
    CHECK_STR(heard(&clients[0]), "");
    CHECK_STR(heard(&owner),
              "PROC:LAUNCH [INFO] tool(7);PROC:TERMINATE [INFO] tool(7) [exit:3];ended 3;");
}

TEST(a_signal_cancels_a_waiting_request)
{
    set_up();
    spawn(&clients[0], "first", NULL);
    send_signal(&clients[0], 0, SIGWINCH);
    CHECK_STR(heard(&clients[0]), "");
    send_signal(&clients[0], 0, SIGINT);
    CHECK_STR(heard(&clients[0]), "report 130 ;summary;closed");
    make_ready();
    CHECK_STR(heard(&warden), "");
}

TEST(a_lost_or_confused_client_loses_its_job)
{
    start_both();
    channel_free(clients[0].channel);
    CHECK_STR(heard(&warden), "abandon 1 0;");
    spawn(&clients[1], "again", NULL);
    CHECK_STR(heard(&warden), "abandon 2 0;");
    CHECK_STR(heard(&owner), "ended 137;ended 137;");
}

TEST(a_failed_fence_tells_every_client)
{
    start_both();
    jobs_fail(jobs, "no fence");
    for (size_t i = 0; i < ARRAY_LEN(clients); i++)
        CHECK_STR(heard(&clients[i]), "report 1 no fence;summary;closed");
}
