#include "supervisor/jobs.h"

#include "base/file.h"
#include "base/map.h"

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
};

struct jobs {
    struct jobs_config config;
    struct list all;
    uint32_t last_id;
    struct channel *warden;
    const char *const *env;
    const char *directory;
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

static void finish(struct job *job, struct msg_report report)
{
    const struct jobs_config *config = &job->jobs->config;
    /* Off the list first, so that the owner may fail the others from its callback. */
    list_remove(&job->jobs->all, &job->link);
    if (job->client)
        channel_send(job->client, MSG_PROCESS_REPORT, msg_report_layout, &report);
    if (job->phase == PHASE_RUNNING)
        log_process(job, &report);
    config->ended(config->owner, job, report.code);
    if (job->client)
        channel_flush(job->client, FAREWELL_MS);
    job_free(job);
}

static void send_spawn(struct job *job, struct msg_spawn *spawn)
{
    struct jobs *jobs = job->jobs;
    spawn->job = job->id;
    spawn->env = merge_env(&job->arena, jobs->env, spawn->env);
    if (!*spawn->directory)
        spawn->directory = jobs->directory;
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
    if (job->jobs->warden)
        send_spawn(job, &spawn);
    else
        hold_spawn(job, &spawn);
    return true;
}

/* Does not wait for the warden's answer, so the owner can end a fence that is stuck. */
static void on_client_lost(void *owner)
{
    struct job *job = owner;
    channel_free(job->client);
    job->client = NULL;
    control(job, (struct msg_control){.action = JOB_ABANDON});
    finish(job, msg_report_killed(SIGKILL));
}

static void on_report(struct job *job, const struct msg_report *report)
{
    if (msg_report_is_final(report)) {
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
    channel_send(job->client, MSG_PROCESS_REPORT, msg_report_layout, report);
    if (report->state == JOB_STARTED)
        log_process(job, report);
    if (channel_queued(job->client) > MAX_UNREAD)
        on_client_lost(job);
}

bool jobs_from_warden(struct jobs *jobs, uint16_t type, struct wire *w)
{
    struct msg_report report = {0};
    if (type != MSG_PROCESS_REPORT || !wire_decode(w, msg_report_layout, &report))
        return false;
    LIST_EACH(job, &jobs->all, struct job, link) {
        if (job->id == report.job && job->phase >= PHASE_SENT) {
            on_report(job, &report);
            break;
        }
    }
    fd_close(&report.pty);
    return true;
}

struct jobs *jobs_new(const struct jobs_config *config)
{
    struct jobs *jobs = NEW(struct jobs);
    jobs->config = *config;
    return jobs;
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return;
    LIST_EACH(job, &jobs->all, struct job, link)
        job_free(job);
    free(jobs);
}

struct job *jobs_adopt(struct jobs *jobs, int fd, struct err *err)
{
    static const struct channel_handler handler = {on_client_message, on_client_lost};
    struct job *job = NEW(struct job);
    job->jobs = jobs;
    job->id = ++jobs->last_id;
    job->client = channel_open(jobs->config.loop, fd, &handler, job, err);
    if (!job->client) {
        free(job);
        return NULL;
    }
    list_append(&jobs->all, &job->link);
    return job;
}

void jobs_ready(struct jobs *jobs, struct channel *warden, const char *const *env,
                const char *directory)
{
    jobs->warden = warden;
    jobs->env = env;
    jobs->directory = directory;
    LIST_EACH(job, &jobs->all, struct job, link)
        if (job->phase == PHASE_HELD)
            send_spawn(job, &job->held);
}

void jobs_fail(struct jobs *jobs, const char *reason)
{
    jobs->warden = NULL;
    for (struct job *job; (job = LIST_ITEM(jobs->all.first, struct job, link));)
        finish(job, msg_report_failed(JOB_CODE_FAILURE, reason));
}

void job_notice(struct job *job, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    if (job->client)
        channel_send(job->client, MSG_PROCESS_REMARK, msg_remark_layout,
                     &(struct msg_remark){buf_cstr(&text)});
}
