#include "supervisor/state.h"

#include "policy/edit.h"
#include "supervisor/confine.h"
#include "supervisor/environment.h"
#include "supervisor/guide.h"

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

/* A missing path is usual in a policy that several machines share, so it is only logged. */
static void warn(void *owner, const char *text, bool missing)
{
    struct supervisor *s = owner;
    if (missing) {
        log_finding(s, SEVERITY_LOW, STR("ultari.path_missing"), STR("A listed path is absent"),
                    text);
        return;
    }
    log_finding(s, SEVERITY_MEDIUM, STR("ultari.entry_ignored"),
                STR("A policy entry has no effect"), text);
    supervisor_remark(s, text);
}

static void on_fence_notice(void *owner, const char *text)
{
    struct supervisor *s = owner;
    log_finding(s, SEVERITY_HIGH, STR("ultari.protected_file"), STR("A protected file was touched"),
                text);
    supervisor_remark(s, text);
}

static void on_fence_condition(void *owner, const char *reason, const char *message, bool overdue)
{
    struct supervisor *s = owner;
    if (overdue)
        supervisor_remark(s, message);
    else
        gateway_link_condition(&s->link, reason, message);
}

void fence_add_late_files(struct supervisor *s, bool wait)
{
    if (driver_is_remote(s->config->driver))
        channel_send(s->network.warden, MSG_SETUP_LATE_FILES, NULL, NULL);
    else
        s->config->driver->add_late_files(&s->box, wait);
}

static void on_fence_reports(struct watch *watch, uint32_t events)
{
    (void)events;
    struct supervisor *s = CONTAINER_OF(watch, struct supervisor, reports);
    if (!s->config->driver->collect(&s->box))
        loop_unwatch(&s->loop, watch);
}

void fence_end(struct supervisor *s)
{
    if (!s->fenced)
        return;
    s->fenced = false;
    loop_unwatch(&s->loop, &s->reports);
    s->box.idle = jobs_were_idle(s->jobs);
    s->config->driver->end(&s->box);
}

bool fence_stop(struct supervisor *s, struct err *err)
{
    fence_end(s);
    return s->config->driver->stop(&s->box, err);
}

static void enforce(void *owner, struct gates *gates, const char *failure)
{
    struct supervisor *s = owner;
    advisor_enforcing(&s->advisor, gates, failure);
    if (s->network.proxy) {
        proxy_set_policy(s->network.proxy, gates);
        return;
    }
    s->network.proxy = proxy_new(&(struct proxy_config){
        .loop = &s->loop,
        .worker = &s->worker,
        .resolver = resolver_new(&s->loop, RESOLVER_HOSTS, RESOLVER_CONF),
        .ca = s->ca,
        .trust = s->trust,
        .company = &s->company,
        .stand_ins = s->spec.stand_ins,
        .gates = gates,
        .events = &s->events,
        .advisor = &s->advisor.hooks,
    });
    if (s->keys.keyring)
        proxy_set_keys(s->network.proxy, s->keys.keyring, s->keys.script_host);
}

static bool on_traced(struct supervisor *s, struct wire *w)
{
    struct msg_traced traced = {0};
    if (!s->config->trace_files || !wire_decode(w, msg_traced_layout, &traced))
        return false;
    AUTO_ARENA struct arena arena = {0};
    const char *denial = file_trace_judge(&s->file_trace, &s->spec, &traced, &arena);
    if (denial) {
        log_finding(s, SEVERITY_MEDIUM, STR("ultari.file_denied"), STR("A file access was denied"),
                    denial);
        supervisor_remark(s, denial);
    }
    return true;
}

/* A remote fence is planned where it runs, and its first message says how. */
static bool is_planned(const struct supervisor *s)
{
    return s->env != NULL;
}

static bool on_planned(struct supervisor *s, uint16_t type, struct wire *w)
{
    struct msg_planned planned = {0};
    if (type != MSG_SETUP_PLANNED || !wire_decode(w, msg_planned_layout, &planned))
        return false;
    for (const char *const *text = planned.warnings; *text; text++)
        warn(s, *text, false);
    for (const char *const *text = planned.missing; *text; text++)
        warn(s, *text, true);
    const char **image_env = NULL;
    for (const char *const *each = planned.image_env; *each; each++)
        policy_need(&s->arena, &image_env, arena_cstr(&s->arena, str_from(*each)));
    s->spec.image_env = image_env;
    s->spec.user = arena_cstr(&s->arena, str_from(planned.user));
    s->spec.home = arena_cstr(&s->arena, str_from(planned.home));
    s->spec.workdir = arena_cstr(&s->arena, str_from(planned.workdir));
    s->env = environment_for(&s->spec, s->inherited_env, s->config->env, &s->arena);
    return true;
}

static bool on_setup_message(struct supervisor *s, uint16_t type, struct wire *w)
{
    struct msg_resolved resolved = {0};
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
        supervisor_abandon(s, failed.reason);
        return true;
    case MSG_SETUP_TRACED:
        return on_traced(s, w);
    case MSG_SETUP_RESOLVED:
        if (!wire_decode(w, msg_resolved_layout, &resolved))
            return false;
        if (resolved.ticket & PROBES_TICKET)
            return probes_resolved(&s->probes, &resolved);
        return resolved.ticket ? advisor_resolved(&s->advisor, &resolved)
                               : configuration_resolved(s->configuration, &resolved);
    default:
        return false;
    }
}

static bool on_warden_message(void *owner, uint16_t type, struct wire *w)
{
    struct supervisor *s = owner;
    if (!is_planned(s))
        return on_planned(s, type, w);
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
    if (!s->fenced)
        return;
    const char *killer = s->config->driver->memory_kills(&s->box)
                             ? JOBS_OUT_OF_MEMORY
                             : "the sandbox was killed from outside";
    supervisor_abandon(s, fence_stop(s, &cause) ? killer : cause.text);
}

struct trust_files {
    struct ca *ca;
    struct buf *bundle;
    size_t roots_len; /* before the authority */
};

static void add_java_store(void *context, struct buf *out)
{
    const struct trust_files *files = context;
    ca_java_store(files->ca, str_head(buf_str(files->bundle), files->roots_len), out);
}

static void forget_trust_files(void *context)
{
    const struct trust_files *files = context;
    buf_free(files->bundle);
    ca_free(files->ca);
}

static const char *const *list_protected(struct supervisor *s)
{
    const char **list = NULL;
    if (s->config->policy_file)
        policy_need(&s->arena, &list, s->config->policy_file);
    if (s->config->image_file)
        policy_need(&s->arena, &list, s->config->image_file);
    for (const char *const *file = s->config->preset_files; file && *file; file++)
        policy_need(&s->arena, &list, *file);
    return list;
}

static void add_home_files(struct supervisor *s, struct spec_request *request)
{
    size_t more = cstr_list_count(s->config->home_files);
    struct spec_file *files = arena_alloc(&s->arena, request->file_count + more, sizeof *files);
    request->files = memcpy(files, request->files, request->file_count * sizeof *files);
    for (size_t i = 0; i < more; i++) {
        struct spec_file *file = &files[request->file_count++];
        struct str path;
        (void)str_cut(str_from(s->config->home_files[i]), '=', &path, &file->content);
        file->path = arena_cstr(&s->arena, path);
    }
}

static const struct spec_file *with_stand_ins(struct supervisor *s, const struct spec_file *files,
                                              size_t count)
{
    const struct supervisor_extras *extras = &s->config->extras;
    struct spec_file *all = arena_alloc(&s->arena, count + extras->file_count, sizeof *all);
    for (size_t i = 0; i < count + extras->file_count; i++)
        all[i] = i < count ? files[i] : extras->files[i - count];
    return all;
}

static bool start_here(struct supervisor *s, struct spec_request *request, struct err *err)
{
    const struct driver *driver = s->config->driver;
    if ((driver->prepare && !driver->prepare(request, &s->arena, &s->box, err)) ||
        !spec_plan(request, &s->arena, &s->spec, err))
        return false;
    s->spec.setup.trace_files = s->config->trace_files;
    s->spec.setup.own_kernel = driver->own_kernel;
    return driver->start(&s->spec, &s->box, err);
}

static bool start_afar(struct supervisor *s, const struct spec_request *request, struct err *err)
{
    const struct driver *driver = s->config->driver;
    if (s->config->trace_files)
        return fail(err,
                    "--trace-files needs the sandbox's files on this machine, and the %s driver "
                    "has them elsewhere; try the same image with --driver bwrap",
                    driver->name);
    return spec_begin(request, &s->spec, err) && driver->dispatch(request, &s->box, err);
}

bool fence_start(struct supervisor *s, struct err *err)
{
    AUTO_BUF struct buf bundle = {0};
    AUTO_BUF struct buf nss_store = {0};
    s->trust = trust_find(&s->config->settings);
    s->ca = ca_new(time(NULL), err);
    if (!s->ca || !trust_read(&s->trust, &bundle, err))
        return false;
    const struct supervisor_extras *extras = &s->config->extras;
    buf_add(&bundle, extras->roots);
    struct trust_files trust_files = {s->ca, &bundle, bundle.len};
    buf_add(&bundle, ca_pem(s->ca));
    ca_nss_store(s->ca, &nss_store);

    const struct spec_file files[] = {
        {CA_FILE, ca_pem(s->ca)},
        {CA_BUNDLE_FILE, buf_str(&bundle)},
        /* Clients built on GnuTLS read only the distribution's bundle. */
        {"/etc/ssl/certs/ca-certificates.crt", buf_str(&bundle)},
        {"/etc/pki/tls/certs/ca-bundle.crt", buf_str(&bundle)},
        {"/etc/ssl/ca-bundle.pem", buf_str(&bundle)},
        {".pki/nssdb/cert9.db", buf_str(&nss_store)},
        {GIT_CONFIG_FILE, s->config->git_config}, /* last, as it may be left out */
    };
    size_t file_count = ARRAY_LEN(files) - !s->config->git_config.len;
    struct spec_request request = {
        .policy = s->config->policy,
        .image = s->config->image,
        .limits = s->config->limits,
        .settings = s->config->settings,
        .workdir = s->config->workdir,
        .storage = s->config->storage,
        .home = s->config->home,
        .toolchains = s->config->toolchains,
        .review = s->config->review,
        .protect = list_protected(s),
        .command = s->config->command ? s->config->command[0] : NULL,
        .search_path = environment_search_path(s->config->env),
        .as_caller = extras->as_caller,
        .files = with_stand_ins(s, files, file_count),
        .file_count = file_count + extras->file_count,
        .late_files = guide_files(&s->arena),
        .source = {add_java_store, forget_trust_files, &trust_files},
    };
    add_home_files(s, &request);
    s->box = (struct sandbox){
        .on_notice = on_fence_notice, .on_condition = on_fence_condition, .context = s};
    s->fenced = driver_is_remote(s->config->driver) ? start_afar(s, &request, err)
                                                    : start_here(s, &request, err);
    return s->fenced;
}

static bool greet_warden(struct supervisor *s, struct err *err)
{
    static const struct channel_handler handler = {on_warden_message, on_warden_lost};
    struct channel *warden = channel_open(&s->loop, s->box.channel, &handler, s, err);
    if (!warden)
        return false;
    s->network = (struct network){.loop = &s->loop, .warden = warden, .events = &s->events};
    s->advisor.warden = warden;
    if (is_planned(s))
        channel_send(warden, MSG_SETUP, msg_setup_layout, &s->spec.setup);
    s->configuration = configuration_new(&(struct configuration_wiring){
        .loop = &s->loop,
        .events = &s->events,
        .warden = warden,
        .policy = s->config->policy,
        .policy_text = s->admission.policy_text,
        .enforce = enforce,
        .warn = warn,
        .answer = supervisor_configured,
        .owner = s,
    });
    s->reports.ready = on_fence_reports;
    return loop_watch(&s->loop, &s->reports, s->box.reports, EPOLLIN) ||
           fail_errno(err, "cannot watch the sandbox");
}

static const char *copy_or_null(struct arena *arena, const char *text)
{
    return text ? arena_cstr(arena, str_from(text)) : NULL;
}

bool fence_open(struct supervisor *s, struct err *err)
{
    for (size_t i = 0; i < s->spec.warning_count; i++)
        warn(s, s->spec.warnings[i].text, s->spec.warnings[i].missing);
    if (s->box.remark)
        supervisor_remark(s, s->box.remark);
    s->inherited_env = environment_inherit(s->config->image != NULL, &s->arena);
    if (!driver_is_remote(s->config->driver))
        s->env = environment_for(&s->spec, s->inherited_env, s->config->env, &s->arena);
    s->trust.file = copy_or_null(&s->arena, s->trust.file);
    s->trust.directories = copy_or_null(&s->arena, s->trust.directories);
    company_read_environment(&s->company);
    environment_wipe();
    return confine_supervisor(s->admission.folder, &s->trust, err) &&
           worker_init(&s->worker, &s->loop, err) && greet_warden(s, err);
}
