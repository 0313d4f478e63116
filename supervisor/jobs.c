#include "supervisor/jobs.h"

#include "base/file.h"
#include "base/map.h"
#include "supervisor/console.h"
#include "supervisor/forwards.h"

#include <signal.h>

enum {
    FAREWELL_MS = 1000,
    /* The warden's reports cannot be slowed, so a client that stops reading them is dropped. */
    MAX_UNREAD = 1 << 20,
};

enum phase { PHASE_NEW, PHASE_HELD, PHASE_SENT, PHASE_RUNNING };

struct job {
    struct list_link link;
    struct jobs *jobs;
    struct channel *client;
    uint32_t id;
    enum phase phase;
    struct arena arena;
    struct msg_spawn held;
    char *program;
    uint32_t pid;
    bool is_guest; /* it came through the control socket, and is no concern of the owner's */
    uint64_t memory_kills; /* before it started */
    bool out_of_memory;
};

struct jobs {
    struct jobs_config config;
    struct list all;
    uint32_t last_id;
    bool idle; /* as the job that ended last has reported */
    struct channel *warden;
    const char *const *env, *const *provided;
    const char *directory;
    struct msg_spawn inherited;
    struct job *main;
    struct console console;
    struct discard discard;
    struct forwards forwards;
    struct control_taker guests, viewers, forwarders, leftovers;
};

static const char *const *copy_list(struct arena *arena, const char *const *list)
{
    size_t count = cstr_list_count(list);
    const char **copy = arena_alloc(arena, count + 1, sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = arena_cstr(arena, str_from(list[i]));
    return copy;
}

/* Each name once, with its last value. */
static const char *const *merge_env(struct arena *arena, const char *const *base,
                                    const char *const *own)
{
    size_t base_count = cstr_list_count(base), total = base_count + cstr_list_count(own), count = 0;
    const char **merged = arena_alloc(arena, total + 1, sizeof *merged);
    struct map places = {0};
    for (size_t i = 0; i < total; i++) {
        const char *variable = i < base_count ? base[i] : own[i - base_count];
        struct str name = {variable, strcspn(variable, "=")};
        const char **place = map_get(&places, name);
        if (!place) {
            place = &merged[count++];
            map_put(&places, name, (void *)place);
        }
        *place = variable;
    }
    map_free(&places);
    return merged;
}

static void job_free(struct job *job)
{
    list_remove(&job->jobs->all, &job->link);
    if (job->phase == PHASE_HELD)
        msg_spawn_close(&job->held);
    channel_free(job->client);
    arena_free(&job->arena);
    free(job->program);
    free(job);
}

static void log_process(const struct job *job, const struct msg_report *report)
{
    bool exited = msg_report_is_final(report);
    event_emit(job->jobs->config.events,
               &(struct event){.class = EVENT_PROC,
                               .activity = exited ? STR("TERMINATE") : STR("LAUNCH"),
                               .binary = str_from(job->program),
                               .pid = job->pid,
                               .exited = exited,
                               .exit_code = report->code});
}

static uint64_t memory_kills(const struct jobs *jobs)
{
    return jobs->config.memory_kills ? jobs->config.memory_kills(jobs->config.owner) : 0;
}

static void check_memory(struct job *job, const struct msg_report *report)
{
    job->out_of_memory =
        report->code && job->phase >= PHASE_SENT && memory_kills(job->jobs) > job->memory_kills;
    if (job->out_of_memory)
        job_notice(job, JOBS_OUT_OF_MEMORY);
}

static void finish(struct job *job, struct msg_report report)
{
    struct jobs *jobs = job->jobs;
    const struct jobs_config *config = &jobs->config;
    bool is_main = job == jobs->main;
    /* Off the list first, so that the owner may fail the others from its callback. */
    list_remove(&job->jobs->all, &job->link);
    if (job->client)
        channel_send(job->client, MSG_PROCESS_REPORT, msg_report_layout, &report);
    if (is_main)
        console_finish(&jobs->console, &report);
    check_memory(job, &report);
    if (job->phase == PHASE_RUNNING)
        log_process(job, &report);
    if (is_main) {
        jobs->main = NULL;
        console_dismiss(&jobs->console);
    }
    if (!job->is_guest)
        config->ended(config->owner, job, &report);
    if (job->client)
        channel_flush(job->client, FAREWELL_MS);
    job_free(job);
}

static void send_spawn(struct job *job, struct msg_spawn *spawn)
{
    struct jobs *jobs = job->jobs;
    spawn->job = job->id;
    spawn->env = merge_env(&job->arena, jobs->env, spawn->env);
    spawn->env = merge_env(&job->arena, jobs->provided, spawn->env);
    const char *term = spawn->stdio[0].kind == STDIO_TERMINAL ? "TERM=xterm-256color" : "TERM=dumb";
    if (job->is_guest || job == jobs->main)
        spawn->env = merge_env(&job->arena, (const char *const[]){term, NULL}, spawn->env);
    if (!*spawn->directory)
        spawn->directory = jobs->directory;
    else if (*spawn->directory != '/')
        spawn->directory = arena_printf(&job->arena, "%s/%s", jobs->directory, spawn->directory);
    spawn->joins = job->is_guest;
    job->memory_kills = memory_kills(jobs);
    channel_send(jobs->warden, MSG_PROCESS_SPAWN, msg_spawn_layout, spawn);
    msg_spawn_close(spawn);
    arena_free(&job->arena);
    job->phase = PHASE_SENT;
}

static void hold_spawn(struct job *job, const struct msg_spawn *spawn)
{
    job->held = *spawn;
    job->held.argv = copy_list(&job->arena, spawn->argv);
    job->held.env = copy_list(&job->arena, spawn->env);
    job->held.directory = arena_cstr(&job->arena, str_from(spawn->directory));
    job->phase = PHASE_HELD;
}

static bool ends_by_default(int signal)
{
    static const int survived[] = {0,       SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP,
                                   SIGTTIN, SIGTTOU, SIGURG,  SIGWINCH};
    for (size_t i = 0; i < ARRAY_LEN(survived); i++)
        if (signal == survived[i])
            return false;
    return true;
}

static void control(struct job *job, struct msg_control message)
{
    message.job = job->id;
    if (job->phase >= PHASE_SENT)
        channel_send(job->jobs->warden, MSG_PROCESS_CONTROL, msg_control_layout, &message);
    else if (ends_by_default(message.signal))
        finish(job, msg_report_killed(message.signal));
}

void job_signal(struct job *job, enum job_action action, int signal)
{
    control(job, (struct msg_control){.action = action, .signal = signal});
}

static void request(struct job *job, struct msg_spawn *spawn)
{
    if (job->jobs->warden)
        send_spawn(job, spawn);
    else
        hold_spawn(job, spawn);
}

static bool on_client_message(void *owner, uint16_t type, struct wire *w)
{
    struct job *job = owner;
    if (type == MSG_PROCESS_CONTROL) {
        struct msg_control message = {0};
        if (!wire_decode(w, msg_control_layout, &message))
            return false;
        control(job, message);
        return true;
    }
    struct msg_spawn spawn = {0};
    if (type != MSG_PROCESS_SPAWN || job->phase != PHASE_NEW ||
        !wire_decode(w, msg_spawn_layout, &spawn))
        return false;
    request(job, &spawn);
    return true;
}

/* Does not wait for the warden's answer, so the owner can end a fence that is stuck. */
static void on_client_lost(void *owner)
{
    struct job *job = owner;
    channel_free(job->client);
    job->client = NULL;
    job_signal(job, JOB_ABANDON, 0);
    finish(job, msg_report_killed(SIGKILL));
}

static const struct channel_handler client_handler = {on_client_message, on_client_lost};

static void on_report(struct job *job, struct msg_report *report)
{
    const struct jobs_config *config = &job->jobs->config;
    if (msg_report_is_final(report)) {
        job->jobs->idle = report->idle;
        finish(job, *report);
        return;
    }
    if (report->state == JOB_STARTED && job->phase == PHASE_SENT) {
        job->phase = PHASE_RUNNING;
        job->program = mem_cstr(str_from(report->text));
        job->pid = report->pid;
    } else if (report->state != JOB_STOPPED) {
        return;
    }
    bool started = report->state == JOB_STARTED;
    if (job->client)
        channel_send(job->client, MSG_PROCESS_REPORT, msg_report_layout, report);
    else if (started)
        console_start(&job->jobs->console, report);
    else if (report->signal == SIGTSTP) /* no shell stands above it to continue it */
        job_signal(job, JOB_SIGNAL_GROUP, SIGCONT);
    if (started)
        log_process(job, report);
    if (job->client && channel_queued(job->client) > MAX_UNREAD)
        on_client_lost(job);
    else if (started && !job->is_guest && config->started)
        config->started(config->owner, job);
}

bool jobs_from_warden(struct jobs *jobs, uint16_t type, struct wire *w)
{
    if (type == MSG_ACCESS_DIAL)
        return forwards_answer(&jobs->forwards, w);
    struct msg_report report = {0};
    if (type != MSG_PROCESS_REPORT || !wire_decode(w, msg_report_layout, &report))
        return false;
    LIST_EACH(job, &jobs->all, struct job, link) {
        if (job->id == report.job && job->phase >= PHASE_SENT) {
            on_report(job, &report);
            break;
        }
    }
    msg_report_close(&report);
    return true;
}

static void control_main(struct console *console, struct msg_control message)
{
    struct jobs *jobs = CONTAINER_OF(console, struct jobs, console);
    if (jobs->main && jobs->main->phase >= PHASE_SENT)
        control(jobs->main, message);
}

struct jobs *jobs_new(const struct jobs_config *config)
{
    struct jobs *jobs = NEW(struct jobs);
    jobs->config = *config;
    jobs->discard.loop = config->loop;
    jobs->console = (struct console){.loop = config->loop,
                                     .discard = &jobs->discard,
                                     .folder = config->folder,
                                     .control = control_main};
    msg_spawn_inherit(&jobs->inherited);
    return jobs;
}

static struct job *job_new(struct jobs *jobs)
{
    struct job *job = NEW(struct job);
    *job = (struct job){.jobs = jobs, .id = ++jobs->last_id};
    list_append(&jobs->all, &job->link);
    return job;
}

struct job *jobs_start_main(struct jobs *jobs, const struct main_command *command)
{
    struct msg_spawn spawn = jobs->inherited;
    spawn.argv = command->argv;
    spawn.env = command->env;
    spawn.directory = "";
    spawn.alone = true;
    spawn.way = cstr_list_count(command->argv) ? SPAWN_PROGRAM : SPAWN_LOGIN_SHELL;
    for (int i = 0; i < STDIO_COUNT; i++) {
        spawn.stdio[i].kind = STDIO_PIPE;
        spawn.stdio[i].fd = -1;
    }
    if (command->tty)
        msg_spawn_on_pty(&spawn);
    if (command->tty && command->size.ws_row)
        spawn.size = command->size;
    jobs->main = job_new(jobs);
    request(jobs->main, &spawn);
    return jobs->main;
}

bool jobs_adopt_viewer(struct jobs *jobs, int fd, struct err *err)
{
    return console_adopt(&jobs->console, fd, err);
}

bool jobs_were_idle(const struct jobs *jobs)
{
    return jobs && jobs->idle && jobs->last_id == 1;
}

bool job_ran_out_of_memory(const struct job *job)
{
    return job->out_of_memory;
}

static bool take_guest(struct control_taker *taker, struct channel *client, struct wire *w)
{
    struct msg_spawn spawn = {0};
    if (!wire_decode(w, msg_spawn_layout, &spawn))
        return false;
    struct job *job = job_new(CONTAINER_OF(taker, struct jobs, guests));
    job->is_guest = true;
    job->client = client;
    channel_hand_over(client, &client_handler, job);
    request(job, &spawn);
    return true;
}

static bool take_viewer(struct control_taker *taker, struct channel *client, struct wire *w)
{
    return console_attach(&CONTAINER_OF(taker, struct jobs, viewers)->console, client, w);
}

static bool take_forwarder(struct control_taker *taker, struct channel *client, struct wire *w)
{
    (void)w;
    forwards_adopt(&CONTAINER_OF(taker, struct jobs, forwarders)->forwards, client);
    return true;
}

static bool take_leftovers(struct control_taker *taker, struct channel *client, struct wire *w)
{
    struct msg_leftovers leftovers = {0};
    if (!wire_decode(w, msg_leftovers_layout, &leftovers))
        return false;
    for (int i = 0; i < STDIO_COUNT; i++)
        discard_add(&CONTAINER_OF(taker, struct jobs, leftovers)->discard, leftovers.fds[i]);
    channel_free(client);
    return true;
}

void jobs_offer(struct jobs *jobs, struct control *control)
{
    jobs->guests = (struct control_taker){.type = MSG_PROCESS_SPAWN, .take = take_guest};
    jobs->viewers = (struct control_taker){.type = MSG_ACCESS_ATTACH, .take = take_viewer};
    jobs->forwarders = (struct control_taker){.type = MSG_ACCESS_FORWARD, .take = take_forwarder};
    jobs->leftovers = (struct control_taker){.type = MSG_ACCESS_LEFTOVERS, .take = take_leftovers};
    control_offer(control, &jobs->guests);
    control_offer(control, &jobs->viewers);
    control_offer(control, &jobs->forwarders);
    control_offer(control, &jobs->leftovers);
}

struct job *jobs_adopt(struct jobs *jobs, int fd, struct err *err)
{
    struct job *job = job_new(jobs);
    job->client = channel_open(jobs->config.loop, fd, &client_handler, job, err);
    if (job->client)
        return job;
    job_free(job);
    return NULL;
}

void jobs_ready(struct jobs *jobs, struct channel *warden, const char *const *env,
                const char *directory)
{
    jobs->warden = jobs->forwards.warden = warden;
    jobs->env = env;
    jobs->directory = directory;
    LIST_EACH(job, &jobs->all, struct job, link)
        if (job->phase == PHASE_HELD)
            send_spawn(job, &job->held);
}

void jobs_set_provided(struct jobs *jobs, const char *const *env)
{
    jobs->provided = env;
}

void jobs_fail(struct jobs *jobs, const char *reason)
{
    jobs->warden = jobs->forwards.warden = NULL;
    for (struct job *job; (job = LIST_ITEM(jobs->all.first, struct job, link));)
        finish(job, msg_report_failed(JOB_CODE_FAILURE, reason));
    /* Viewers may be waiting for a main command that has not been started. */
    struct msg_report failure = msg_report_failed(JOB_CODE_FAILURE, reason);
    console_finish(&jobs->console, &failure);
    console_dismiss(&jobs->console);
}

void job_notice(struct job *job, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    if (job == job->jobs->main)
        console_remark(&job->jobs->console, buf_cstr(&text));
    else if (job->client)
        channel_send(job->client, MSG_PROCESS_REMARK, msg_remark_layout,
                     &(struct msg_remark){buf_cstr(&text)});
}
