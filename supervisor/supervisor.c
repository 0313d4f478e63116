#include "supervisor/supervisor.h"

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "proxy/proxy.h"
#include "supervisor/audit.h"
#include "supervisor/binaries.h"
#include "supervisor/confine.h"
#include "supervisor/environment.h"
#include "supervisor/jobs.h"
#include "supervisor/network.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

/* How long what a workload wrote just before it ended may take to reach its server. */
enum { DELIVERY_MS = 3000 };
enum { FAREWELL_MS = 1000 };

struct supervisor {
    const struct supervisor_config *config;
    struct arena arena;
    struct loop loop;
    struct worker worker;
    int folder;
    struct audit audit;
    struct event_sink events;
    bool logging;
    struct trust trust;
    struct ca *ca;
    struct spec spec;
    struct sandbox box;
    bool fenced;
    struct watch reports;
    struct network network;
    struct jobs *jobs;
    struct job *main;
    struct buf closing_remarks; /* lines for the client, once its command has ended */
    const char *const *env;
};

static void emit(struct event_sink *sink, const struct event *event)
{
    struct supervisor *s = CONTAINER_OF(sink, struct supervisor, events);
    if (s->logging)
        event_emit(&s->audit.sink, event);
}

static void log_finding(struct supervisor *s, enum event_severity severity, struct str type,
                        struct str title, const char *detail)
{
    event_emit(&s->events, &(struct event){.class = EVENT_FINDING,
                                           .activity = STR("CREATE"),
                                           .severity = severity,
                                           .type = type,
                                           .message = title,
                                           .reason = str_from(detail)});
}

static void remark(struct supervisor *s, const char *text)
{
    if (s->main) {
        job_notice(s->main, "%s", text);
        return;
    }
    text_escape(&s->closing_remarks, str_from(text), "");
    buf_add_char(&s->closing_remarks, '\n');
}

/* A missing path is usual in a policy that several machines share, so it is only logged. */
static void warn(struct supervisor *s, const char *text, bool missing)
{
    if (missing) {
        log_finding(s, SEVERITY_LOW, STR("ultari.path_missing"), STR("A listed path is absent"),
                    text);
        return;
    }
    log_finding(s, SEVERITY_MEDIUM, STR("ultari.entry_ignored"),
                STR("A policy entry has no effect"), text);
    remark(s, text);
}

static void on_fence_notice(void *owner, const char *text)
{
    struct supervisor *s = owner;
    log_finding(s, SEVERITY_HIGH, STR("ultari.protected_file"), STR("A protected file was touched"),
                text);
    remark(s, text);
}

static void on_fence_reports(struct watch *watch, uint32_t events)
{
    (void)events;
    struct supervisor *s = CONTAINER_OF(watch, struct supervisor, reports);
    if (!s->config->driver->collect(&s->box))
        loop_unwatch(&s->loop, watch);
}

/* False if the fence had failed by itself. */
static bool stop_fence(struct supervisor *s, struct err *err)
{
    if (!s->fenced)
        return true;
    s->fenced = false;
    loop_unwatch(&s->loop, &s->reports);
    return s->config->driver->stop(&s->box, err);
}

static void abandon(struct supervisor *s, const char *reason)
{
    event_emit(&s->events, &(struct event){.class = EVENT_LIFECYCLE,
                                           .activity = STR("STOP"),
                                           .severity = SEVERITY_HIGH,
                                           .message = STR("Ultari Sandbox Supervisor failure"),
                                           .reason = str_from(reason)});
    jobs_fail(s->jobs, reason);
}

static bool start_proxy(struct supervisor *s, struct wire *resolved)
{
    AUTO_ARENA struct arena scratch = {0};
    struct binaries binaries;
    if (s->network.proxy || !binaries_answer(s->config->policy, resolved, &scratch, &binaries))
        return false;
    for (size_t i = 0; i < binaries.warning_count; i++)
        warn(s, binaries.warnings[i].text, binaries.warnings[i].missing);
    s->network.proxy = proxy_new(&(struct proxy_config){
        .loop = &s->loop,
        .worker = &s->worker,
        .resolver = resolver_new(&s->loop, RESOLVER_HOSTS, RESOLVER_CONF),
        .ca = s->ca,
        .trust = s->trust,
        .gates = binaries.gates,
        .events = &s->events,
    });
    gates_release(binaries.gates);
    return true;
}

static bool on_setup_message(struct supervisor *s, uint16_t type, struct wire *w)
{
    struct msg_setup_failed failed = {0};
    switch (type) {
    case MSG_SETUP_READY:
        event_emit(&s->events,
                   &(struct event){.class = EVENT_LIFECYCLE,
                                   .activity = STR("START"),
                                   .message = STR("Ultari Sandbox Supervisor success")});
        return true;
    case MSG_SETUP_FAILED:
        if (!wire_decode(w, msg_setup_failed_layout, &failed))
            return false;
        abandon(s, failed.reason);
        return true;
    case MSG_SETUP_RESOLVED:
        if (!start_proxy(s, w))
            return false;
        jobs_ready(s->jobs, s->network.warden, s->env, s->spec.workdir);
        return true;
    default:
        return false;
    }
}

static bool on_warden_message(void *owner, uint16_t type, struct wire *w)
{
    struct supervisor *s = owner;
    switch (type & MSG_FAMILY_MASK) {
    case MSG_FAMILY_SETUP:
        return on_setup_message(s, type, w);
    case MSG_FAMILY_PROCESS:
        return jobs_from_warden(s->jobs, type, w);
    case MSG_FAMILY_NETWORK:
        return s->network.proxy && network_message(&s->network, type, w);
    default:
        return false;
    }
}

static void on_warden_lost(void *owner)
{
    struct supervisor *s = owner;
    struct err cause;
    if (s->fenced)
        abandon(s, stop_fence(s, &cause) ? "the sandbox was killed from outside" : cause.text);
}

static bool claim_folder(struct supervisor *s, struct err *err)
{
    const char *path;
    if (!paths_sandbox(&s->arena, s->config->name, &path, err))
        return false;
    if (!dir_create(path, 0700, err))
        return fail_prefix(err, "ULTARI_HOME must name a writable folder for the log");
    s->folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (s->folder >= 0 && flock(s->folder, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return fail(err, "a sandbox named '%s' is running; choose another --name", s->config->name);
    return fail_errno(err, "cannot use %s", path);
}

static bool start_fence(struct supervisor *s, struct err *err)
{
    AUTO_BUF struct buf bundle = {0};
    AUTO_BUF struct buf java_store = {0};
    if (!trust_read(&s->trust, &bundle, err))
        return false;
    ca_java_store(s->ca, buf_str(&bundle), &java_store);
    buf_add(&bundle, ca_pem(s->ca));

    const struct spec_file files[] = {
        {CA_FILE, ca_pem(s->ca)},
        {CA_BUNDLE_FILE, buf_str(&bundle)},
        /* Clients built on GnuTLS read only the distribution's bundle. */
        {"/etc/ssl/certs/ca-certificates.crt", buf_str(&bundle)},
        {"/etc/pki/tls/certs/ca-bundle.crt", buf_str(&bundle)},
        {"/etc/ssl/ca-bundle.pem", buf_str(&bundle)},
    };
    struct spec_request request = {
        .policy = s->config->policy,
        .workdir = s->config->workdir,
        .protect = (const char *const[]){s->config->policy_file, NULL},
        .files = files,
        .file_count = ARRAY_LEN(files),
        .java_trust_store = buf_str(&java_store),
    };
    s->box = (struct sandbox){.on_notice = on_fence_notice, .context = s};
    s->fenced = spec_plan(&request, &s->arena, &s->spec, err) &&
                s->config->driver->start(&s->spec, &s->box, err);
    return s->fenced;
}

static bool greet_warden(struct supervisor *s, struct err *err)
{
    static const struct channel_handler handler = {on_warden_message, on_warden_lost};
    struct channel *warden = channel_open(&s->loop, s->box.channel, &handler, s, err);
    if (!warden)
        return false;
    s->network = (struct network){.loop = &s->loop, .warden = warden, .events = &s->events};
    channel_send(warden, MSG_SETUP, msg_setup_layout, &s->spec.setup);
    binaries_ask(warden, s->config->policy);
    s->reports.ready = on_fence_reports;
    return loop_watch(&s->loop, &s->reports, s->box.reports, EPOLLIN) ||
           fail_errno(err, "cannot watch the sandbox");
}

static const char *copy_or_null(struct arena *arena, const char *text)
{
    return text ? arena_cstr(arena, str_from(text)) : NULL;
}

static bool start(struct supervisor *s, struct err *err)
{
    fd_raise_limit();
    s->trust = trust_find();
    s->logging = claim_folder(s, err) && audit_open(&s->audit, &s->loop, s->folder, err);
    if (!s->logging || !(s->ca = ca_new(time(NULL), err)) || !start_fence(s, err))
        return false;
    for (size_t i = 0; i < s->spec.warning_count; i++)
        warn(s, s->spec.warnings[i].text, s->spec.warnings[i].missing);
    s->env = environment_for(&s->spec, &s->arena);
    s->trust.file = copy_or_null(&s->arena, s->trust.file);
    s->trust.directories = copy_or_null(&s->arena, s->trust.directories);
    environment_wipe();
    return confine_supervisor(s->folder, &s->trust, err) &&
           worker_init(&s->worker, &s->loop, err) && greet_warden(s, err);
}

static void on_job_ended(void *owner, struct job *job, const struct msg_report *report)
{
    (void)job, (void)report;
    struct supervisor *s = owner;
    s->main = NULL;
}

static void finish_deliveries(struct supervisor *s)
{
    uint64_t deadline = s->loop.now + DELIVERY_MS;
    while (s->network.proxy && s->loop.now < deadline && proxy_is_delivering(s->network.proxy))
        loop_step(&s->loop, (int)(deadline - s->loop.now));
}

static void conclude(struct supervisor *s)
{
    struct err err;
    /* The command's own result stands, whatever became of the fence after it. */
    (void)stop_fence(s, &err);
    finish_deliveries(s);
    if (!s->logging)
        return;
    audit_summary(&s->audit, s->config->name, &s->closing_remarks);
    s->logging = false;
    if (!audit_close(&s->audit, &err))
        remark(s, err.text);
    /* The name is free by the time the client returns. */
    fd_close(&s->folder);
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
}

/* Leaves the user's terminal and streams to the client, which decides what the command gets. */
static bool detach(int client)
{
    fd_close_others(STDERR_FILENO + 1, &client, 1);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null, fd) < 0)
            return false;
    return setsid() > 0 && signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
           signal(SIGXFSZ, SIG_IGN) != SIG_ERR && signal(SIGCHLD, SIG_DFL) != SIG_ERR;
}

static int supervise(const struct supervisor_config *config, int client)
{
    struct supervisor s = {.config = config, .events.emit = emit, .folder = -1};
    struct err err;
    if (!detach(client) || !loop_init(&s.loop, &err))
        return EXIT_FAILURE;
    s.jobs = jobs_new(&(struct jobs_config){
        .loop = &s.loop, .events = &s.events, .ended = on_job_ended, .owner = &s});
    /* The client waits for its socket to close, so `client` keeps it until the log is whole. */
    s.main = jobs_adopt(s.jobs, fcntl(client, F_DUPFD_CLOEXEC, 0), &err);
    if (s.main && !start(&s, &err))
        abandon(&s, err.text);
    while (s.main)
        loop_step(&s.loop, -1);
    conclude(&s);
    send_closing_remarks(&s, client);
    return EXIT_SUCCESS;
}

pid_t supervisor_launch(const struct supervisor_config *config, int *client, struct err *err)
{
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0)
        _exit(supervise(config, ends[1]));
    if (pid < 0) {
        err_set_errno(err, "cannot start the supervisor");
        fd_close(&ends[0]);
    }
    fd_close(&ends[1]);
    *client = ends[0];
    return pid;
}
