#include "base/file.h"
#include "supervisor/state.h"

#include <sys/socket.h>
#include <unistd.h>

enum { ADMISSION_MS = 60000 };

void admission_layout(struct wire *w, void *admission)
{
    struct admission *m = admission;
    wire_cstr(w, &m->id);
    wire_cstr(w, &m->name);
    wire_cstr(w, &m->token);
    wire_str(w, &m->policy_text);
    wire_bool(w, &m->json_log);
    wire_fd(w, &m->folder);
    wire_fd(w, &m->listener);
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct launched *launched = owner;
    struct msg_remark remark = {0};
    if (type == MSG_PROCESS_REMARK && wire_decode(w, msg_remark_layout, &remark)) {
        report("%s", remark.text);
        return true;
    }
    struct msg_report news = {0};
    if (type != MSG_PROCESS_REPORT || !wire_decode(w, msg_report_layout, &news))
        return false;
    launched->code = news.code;
    err_set(launched->err, "%s", news.text);
    return true;
}

static void on_lost(void *owner)
{
    loop_stop(&((struct launched *)owner)->loop);
}

static bool make_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
}

bool supervisor_fork(const struct supervisor_config *config, struct launched *out, struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    int launcher[2] = {-1, -1}, client[2] = {-1, -1};
    *out = (struct launched){.client = -1};
    if (!loop_init(&out->loop, err))
        return false;
    bool paired = make_pair(launcher) && (config->main == MAIN_DETACHED || make_pair(client));
    out->pid = paired ? fork() : -1;
    if (out->pid == 0)
        _exit(supervise(config, launcher[1], client[1]));
    if (out->pid < 0)
        err_set_errno(err, "cannot start the supervisor");
    else
        out->channel = channel_open(&out->loop, fd_take(&launcher[0]), &handler, out, err);
    out->client = client[0];
    fd_close(&launcher[0]);
    fd_close(&launcher[1]);
    fd_close(&client[1]);
    return out->channel != NULL;
}

void supervisor_admit(struct launched *launched, const struct admission *admission)
{
    channel_send(launched->channel, MSG_LAUNCH_ADMIT, admission_layout, admission);
    channel_flush(launched->channel, ADMISSION_MS);
}

int supervisor_await(struct launched *launched, struct err *err)
{
    launched->code = JOB_CODE_FAILURE;
    launched->err = err;
    err_set(err, "the sandbox's supervisor died while it was starting");
    loop_run(&launched->loop);
    return launched->code;
}

void supervisor_release(struct launched *launched)
{
    if (!launched->pid)
        return;
    channel_free(launched->channel);
    fd_close(&launched->client);
    loop_free(&launched->loop);
    launched->pid = 0;
}
