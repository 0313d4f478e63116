#include "supervisor/state.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* How long what a workload wrote just before it ended may take to reach its server. */
    DELIVERY_MS = 3000,
    REPORTING_MS = 2000,
    FAREWELL_MS = 1000,
    CONFIGURATION_MS = 30000,
    FIRST_RESTART_MS = 100,
    LONGEST_RESTART_MS = 60000,
    STEADY_MS = 10000, /* a command that ran this long is restarted promptly again */
};

static void emit(struct event_sink *sink, const struct event *event)
{
    struct supervisor *s = CONTAINER_OF(sink, struct supervisor, events);
    advisor_observe(&s->advisor, event);
    if (s->logging)
        event_emit(&s->audit.sink, event);
}

void supervisor_remark(struct supervisor *s, const char *text)
{
    if (s->launcher) {
        channel_send(s->launcher, MSG_PROCESS_REMARK, msg_remark_layout,
                     &(struct msg_remark){text});
    } else if (s->main) {
        job_notice(s->main, "%s", text);
    } else if (s->over) {
        text_escape(&s->closing_remarks, str_from(text), "");
        buf_add_char(&s->closing_remarks, '\n');
    }
}

static void set_deadline(struct supervisor *s, void (*fire)(struct timer *), uint64_t delay_ms)
{
    s->deadline.fire = fire;
    timer_start(&s->loop, &s->deadline, delay_ms);
}

static void report_phase(struct supervisor *s, enum link_phase phase)
{
    struct msg_state state = s->link.hello.state;
    state.phase = phase;
    gateway_link_report(&s->link, state);
}

/* Ending */

static bool is_stopping(const struct supervisor *s)
{
    return s->link.hello.state.phase == LINK_STOPPING;
}

/* The first outcome stands. */
static void end(struct supervisor *s, enum outcome_kind kind, uint8_t code, const char *message)
{
    if (s->over)
        return;
    s->over = true;
    s->outcome = (struct sandbox_outcome){.token = s->admission.token,
                                          .kind = is_stopping(s) ? OUTCOME_STOPPED : kind,
                                          .code = code,
                                          .message = arena_cstr(&s->arena, str_from(message))};
    timer_stop(&s->loop, &s->deadline);
}

static void end_all(struct supervisor *s, const char *reason)
{
    end(s, s->started_ms ? OUTCOME_BROKEN : OUTCOME_UNSTARTED, JOB_CODE_FAILURE, reason);
    jobs_fail(s->jobs, reason);
}

void supervisor_abandon(struct supervisor *s, const char *reason)
{
    event_emit(&s->events, &(struct event){.class = EVENT_LIFECYCLE,
                                           .activity = STR("STOP"),
                                           .severity = SEVERITY_HIGH,
                                           .message = STR("Ultari Sandbox Supervisor failure"),
                                           .reason = str_from(reason)});
    end_all(s, reason);
}

static void on_grace_over(struct timer *timer)
{
    end_all(CONTAINER_OF(timer, struct supervisor, deadline), "the sandbox was stopped");
}

static void on_stop(struct gateway_link *link)
{
    struct supervisor *s = CONTAINER_OF(link, struct supervisor, link);
    if (is_stopping(s) || s->over)
        return;
    bool running = link->hello.state.phase == LINK_READY;
    report_phase(s, LINK_STOPPING);
    set_deadline(s, on_grace_over, running ? STOP_GRACE_MS : 0);
    /* An interactive shell ignores SIGTERM. */
    if (running)
        job_signal(s->main, JOB_SIGNAL, s->config->tty ? SIGHUP : SIGTERM);
}

/* The main command */

static void start_main(struct supervisor *s)
{
    s->main = jobs_start_main(s->jobs, &(struct main_command){.argv = s->config->command,
                                                              .tty = s->config->tty,
                                                              .size = s->config->size});
}

static void on_restart_due(struct timer *timer)
{
    struct supervisor *s = CONTAINER_OF(timer, struct supervisor, deadline);
    s->link.hello.state.restarts++;
    s->started_ms = s->loop.now;
    start_main(s);
}

static void restart_later(struct supervisor *s, uint8_t code)
{
    if (s->loop.now - s->started_ms >= STEADY_MS)
        s->quick_ends = 0;
    uint64_t delay_ms = (uint64_t)FIRST_RESTART_MS << s->quick_ends;
    if (delay_ms < LONGEST_RESTART_MS)
        s->quick_ends++;
    fd_close(&s->client);
    s->link.hello.state.code = code;
    report_phase(s, LINK_RESTARTING);
    set_deadline(s, on_restart_due, size_min(delay_ms, LONGEST_RESTART_MS));
}

static void answer_launcher(struct supervisor *s, struct msg_report news)
{
    if (!s->launcher)
        return;
    channel_send(s->launcher, MSG_PROCESS_REPORT, msg_report_layout, &news);
    channel_flush(s->launcher, FAREWELL_MS);
    channel_free(s->launcher);
    s->launcher = NULL;
}

static void on_main_started(void *owner, struct job *job)
{
    (void)job;
    struct supervisor *s = owner;
    s->started_ms = s->loop.now;
    if (is_stopping(s))
        return;
    /* The gateway first, so that the launcher's next command finds the sandbox Ready. */
    report_phase(s, LINK_READY);
    answer_launcher(s, (struct msg_report){.state = JOB_STARTED, .pty = -1});
}

static void on_main_ended(void *owner, struct job *job, const struct msg_report *report)
{
    struct supervisor *s = owner;
    enum restart_policy policy = s->config->restart;
    bool again = policy == RESTART_ALWAYS || (policy == RESTART_ON_FAILURE && report->code);
    s->main = NULL;
    if (!s->started_ms && report->state == JOB_FAILED)
        end(s, OUTCOME_UNSTARTED, report->code, report->text);
    else if (again && !s->over && !is_stopping(s))
        restart_later(s, report->code);
    else
        end(s, OUTCOME_EXITED, report->code,
            job_ran_out_of_memory(job) ? JOBS_OUT_OF_MEMORY : NULL);
}

static uint64_t count_memory_kills(void *owner)
{
    const struct supervisor *s = owner;
    return s->config->driver->memory_kills(&s->box);
}

/* Configuration */

static void on_unconfigured(struct timer *timer)
{
    supervisor_abandon(CONTAINER_OF(timer, struct supervisor, deadline),
                       "the sandbox got no configuration from the gateway in time; try again");
}

static void on_configure(struct gateway_link *link, const struct msg_configure *pushed)
{
    struct supervisor *s = CONTAINER_OF(link, struct supervisor, link);
    s->audit.json = settings_on(&pushed->settings, SETTING_OCSF_JSON_ENABLED);
    company_configure(&s->company, &pushed->settings);
    advisor_pushed(&s->advisor, pushed);
    if (!s->over)
        keys_replace(s, pushed);
    if (!s->over)
        configuration_push(s->configuration, pushed);
}

static void on_block(struct gateway_link *link)
{
    struct supervisor *s = CONTAINER_OF(link, struct supervisor, link);
    const char *stopping = "the sandbox is being stopped, since the gateway could not give it a "
                           "change; see gateway.log in the state folder";
    if (!s->over)
        configuration_block(s->configuration, is_stopping(s) ? stopping : LINK_BLOCK_REASON);
}

/* The main command's first act may be to read it. */
static void install_guide(struct supervisor *s)
{
    if (!s->advisor.hooks.enabled || s->guided || !s->fenced)
        return;
    s->guided = true;
    fence_add_late_files(s, !s->configured);
}

void supervisor_configured(void *owner, const struct msg_configured *answer)
{
    struct supervisor *s = owner;
    install_guide(s);
    advisor_configured(&s->advisor, answer);
    gateway_link_answer(&s->link, answer);
    if (s->configured || s->over || is_stopping(s))
        return;
    s->configured = true;
    timer_stop(&s->loop, &s->deadline);
    if (str_from(answer->error).len)
        supervisor_abandon(s, answer->error);
    else
        jobs_ready(s->jobs, s->network.warden, s->env, s->spec.workdir);
}

/* Starting */

static bool on_launcher_message(void *owner, uint16_t type, struct wire *w)
{
    struct supervisor *s = owner;
    struct admission got = {0};
    if (type != MSG_LAUNCH_ADMIT || s->admission.id || !wire_decode(w, admission_layout, &got))
        return false;
    s->admission = got;
    s->admission.id = arena_cstr(&s->arena, str_from(got.id));
    s->admission.name = arena_cstr(&s->arena, str_from(got.name));
    s->admission.token = arena_cstr(&s->arena, str_from(got.token));
    s->admission.policy_text = arena_str(&s->arena, got.policy_text);
    return true;
}

static void drop_launcher(void *owner)
{
    struct supervisor *s = owner;
    channel_free(s->launcher);
    s->launcher = NULL;
}

static bool await_admission(struct supervisor *s, int launcher)
{
    static const struct channel_handler handler = {on_launcher_message, drop_launcher};
    struct err ignored;
    s->launcher = channel_open(&s->loop, launcher, &handler, s, &ignored);
    while (s->launcher && !s->admission.id)
        loop_step(&s->loop, -1);
    if (s->config->main == MAIN_OF_CLIENT)
        drop_launcher(s);
    return s->admission.id != NULL;
}

static bool take_client(struct supervisor *s, struct err *err)
{
    int client = fcntl(s->client, F_DUPFD_CLOEXEC, 0);
    if (s->config->main == MAIN_OF_CLIENT) {
        s->main = jobs_adopt(s->jobs, client, err);
        return s->main != NULL;
    }
    start_main(s);
    return s->client < 0 || jobs_adopt_viewer(s->jobs, client, err);
}

static bool open_for_clients(struct supervisor *s, struct err *err)
{
    jobs_offer(s->jobs, &s->control);
    probes_offer(s);
    set_deadline(s, on_unconfigured, CONFIGURATION_MS + s->config->driver->boot_ms);
    if (!take_client(s, err) || !control_open(&s->control, &s->loop, s->admission.listener, err) ||
        !gateway_link_open(&s->link, &s->control, s->admission.token, s->admission.folder, err))
        return false;
    s->logging = audit_open(&s->audit, &s->loop, s->admission.folder, err);
    s->audit.json = s->admission.json_log;
    s->audit.sandbox_id = s->admission.id;
    s->audit.sandbox_name = s->admission.name;
    return s->logging;
}

static void run_until_over(struct supervisor *s)
{
    while (!s->over) {
        if (s->config->needs_launcher && !s->launcher && !s->started_ms)
            end_all(s, "the command that was creating the sandbox has ended");
        else
            loop_step(&s->loop, -1);
    }
}

/* After the main command */

static void finish_deliveries(struct supervisor *s)
{
    uint64_t deadline = s->loop.now + DELIVERY_MS;
    while (s->network.proxy && s->loop.now < deadline && proxy_is_delivering(s->network.proxy))
        loop_step(&s->loop, (int)(deadline - s->loop.now));
}

/* So that `run` can list its drafts as it exits. */
static void finish_reports(struct supervisor *s)
{
    uint64_t deadline = s->loop.now + REPORTING_MS;
    while (s->loop.now < deadline && advisor_flush(&s->advisor))
        loop_step(&s->loop, (int)(deadline - s->loop.now));
}

static void conclude(struct supervisor *s)
{
    struct err err;
    fence_end(s);
    /* Stored files must be unmounted before the next start can take the folder. The command's own
     * result stands, whatever became of the fence after it. */
    if (s->config->storage)
        (void)fence_stop(s, &err);
    jobs_fail(s->jobs, "the sandbox has ended");
    finish_deliveries(s);
    finish_reports(s);
    if (s->logging) {
        audit_summary(&s->audit, s->admission.name, &s->closing_remarks);
        s->logging = false;
        if (!audit_close(&s->audit, &err))
            supervisor_remark(s, err.text);
    }
    /* A new file would trip up whoever is removing the folder. */
    if (!s->link.cut_off && !outcome_write(s->admission.folder, &s->outcome))
        supervisor_remark(s, "cannot record how the sandbox ended; is the state folder full?");
    /* The gateway can know the outcome, and the name is free, by the time the client returns. */
    fd_close(&s->admission.folder);
    control_close(&s->control);
    gateway_link_close(&s->link);
    answer_launcher(s, msg_report_failed(s->outcome.code, s->outcome.message));
}

/* The loop does not run again, so nothing is read from the socket. */
static void send_closing_remarks(struct supervisor *s, int socket)
{
    struct err err;
    struct channel *client = channel_open(&s->loop, socket, NULL, NULL, &err);
    for (struct str rest = buf_str(&s->closing_remarks), line;
         client && str_next(&rest, '\n', &line);)
        channel_send(client, MSG_PROCESS_REMARK, msg_remark_layout,
                     &(struct msg_remark){arena_cstr(&s->arena, line)});
    if (client)
        channel_flush(client, FAREWELL_MS);
    shutdown(socket, SHUT_WR);
}

/* Leaves the user's terminal and streams to the client, which decides what the command gets. */
static bool detach(int launcher, int client)
{
    return process_detach((const int[]){launcher, client}, client < 0 ? 1 : 2) &&
           signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
           signal(SIGCHLD, SIG_DFL) != SIG_ERR;
}

int supervise(const struct supervisor_config *config, int launcher, int client)
{
    struct supervisor s = {.config = config,
                           .client = client,
                           .events.emit = emit,
                           .link = {.configure = on_configure, .block = on_block, .stop = on_stop}};
    struct err err, fence_err;
    if (!detach(launcher, client) || !loop_init(&s.loop, &err))
        return EXIT_FAILURE;
    advisor_init(&s.advisor, &s.loop, &s.events, &s.link);
    /* First, as it notes the launcher's own limits for the main command. */
    s.jobs = jobs_new(&(struct jobs_config){.loop = &s.loop,
                                            .events = &s.events,
                                            .started = on_main_started,
                                            .ended = on_main_ended,
                                            .owner = &s,
                                            .memory_kills = count_memory_kills,
                                            .folder = &s.admission.folder});
    fd_raise_limit();
    bool fenced = fence_start(&s, &fence_err);
    if (!await_admission(&s, launcher)) {
        (void)fence_stop(&s, &err);
        return EXIT_FAILURE;
    }
    if (!open_for_clients(&s, &err) || (fenced && !fence_open(&s, &err)))
        supervisor_abandon(&s, err.text);
    else if (!fenced)
        supervisor_abandon(&s, fence_err.text);
    run_until_over(&s);
    conclude(&s);
    if (config->main == MAIN_OF_CLIENT)
        send_closing_remarks(&s, client);
    (void)fence_stop(&s, &err);
    return EXIT_SUCCESS;
}
