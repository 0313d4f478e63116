#include "base/ocsf.h"

#include "base/address.h"
#include "base/json.h"

#include <sys/random.h>

enum { OTHER = 99, TEXT_LIMIT = 4096 };

static const struct ocsf_class {
    int uid;
    const char *name, *category;
    const char *activities[10]; /* by activity_id, less one */
} classes[] = {
    [EVENT_NET] = {4001,
                   "Network Activity",
                   "Network Activity",
                   {"Open", "Close", "Reset", "Fail", "Refuse", "Traffic", "Listen"}},
    [EVENT_HTTP] = {4002,
                    "HTTP Activity",
                    "Network Activity",
                    {"Connect", "Delete", "Get", "Head", "Options", "Post", "Put", "Trace",
                     "Patch"}},
    [EVENT_CONFIG] = {5019, "Device Config State Change", "Discovery", {"Log"}},
    [EVENT_PROC] = {1007, "Process Activity", "System Activity", {"Launch", "Terminate"}},
    [EVENT_FINDING] = {2004, "Detection Finding", "Findings", {"Create", "Update", "Close"}},
    [EVENT_LIFECYCLE] = {6002,
                         "Application Lifecycle",
                         "Application Activity",
                         {"Install", "Remove", "Start", "Stop", "Restart", "Enable", "Disable",
                          "Update"}},
};

static const char *const severities[] = {"Informational", "Low",      "Medium",
                                         "High",          "Critical", "Fatal"};
static const char *const products[] = {
    [LOG_GATEWAY] = "Ultari Gateway", [LOG_SANDBOX] = "Ultari Sandbox Supervisor"};

static void add_given(struct json parent, const char *key, struct str text)
{
    if (text.len)
        json_add_str(parent, key, str_head(text, TEXT_LIMIT));
}

static void add_outcome(struct json record, const struct event *event)
{
    bool denied = event->action == ACTION_DENIED;
    if (event->action != ACTION_NONE) {
        bool audit = event->action == ACTION_AUDIT;
        json_add_int(record, "disposition_id",
                     denied ? OCSF_BLOCKED : (audit ? OCSF_DETECTED : OCSF_ALLOWED));
        json_add_text(record, "disposition", denied ? "Blocked" : (audit ? "Detected" : "Allowed"));
        json_add_int(record, "action_id", denied ? 2 : 1);
        json_add_text(record, "action", denied ? "Denied" : "Allowed");
    }
    json_add_text(record, "severity", severities[event->severity]);
    /* A finding's status is about its triage. */
    if (event->class != EVENT_FINDING) {
        bool failed = denied || (event->action == ACTION_NONE && event->severity > SEVERITY_INFO);
        json_add_int(record, "status_id", failed ? 2 : 1);
        json_add_text(record, "status", failed ? "Failure" : "Success");
    }
    add_given(record, "status_detail", event->reason);
}

/* The schema lists these alone, and methods are case-sensitive. */
static bool is_listed_method(struct str method)
{
    return str_choice("CONNECT|DELETE|GET|HEAD|OPTIONS|POST|PUT|TRACE|PATCH", method) >= 0;
}

static int activity_id(const struct event *event)
{
    if (event->class == EVENT_CONFIG || event->class == EVENT_FINDING)
        return 1;
    if (event->class == EVENT_HTTP && !is_listed_method(event->activity))
        return OTHER;
    const char *const *names = classes[event->class].activities;
    for (int i = 0; names[i]; i++)
        if (str_eq_nocase(event->activity, str_from(names[i])))
            return i + 1;
    return OTHER;
}

static void add_type(struct arena *arena, struct json record, const struct event *event)
{
    const struct ocsf_class *class = &classes[event->class];
    int id = activity_id(event);
    const char *activity = id == OTHER ? "Other" : class->activities[id - 1];
    json_add_int(record, "class_uid", class->uid);
    json_add_text(record, "class_name", class->name);
    json_add_int(record, "category_uid", class->uid / 1000);
    json_add_text(record, "category_name", class->category);
    json_add_int(record, "activity_id", id);
    add_given(record, "activity_name",
              id == OTHER && event->activity.len ? event->activity : str_from(activity));
    json_add_int(record, "type_uid", class->uid * 100 + id);
    json_add_text(record, "type_name", arena_printf(arena, "%s: %s", class->name, activity));
}

/* A UUID, random for each process and then counting. */
static const char *next_uid(struct arena *arena)
{
    static uint32_t bits[4];
    if (!bits[0])
        (void)!getrandom(bits, sizeof bits, 0);
    bits[2] += ++bits[3] == 0;
    return arena_printf(arena, "%08x-%04x-4%03x-8%03x-%04x%08x", bits[0], bits[1] >> 16,
                        bits[1] & 0xfff, bits[2] >> 20, bits[2] & 0xffff, bits[3]);
}

static void add_product(struct json parent, const char *key, enum log_source source)
{
    struct json product = json_add_object(parent, key);
    json_add_text(product, "name", products[source]);
    json_add_text(product, "vendor_name", "Ultari");
    json_add_text(product, "version", ULTARI_VERSION);
}

static void add_container(struct json parent, const struct log_stamp *stamp)
{
    struct json container = json_add_object(parent, "container");
    add_given(container, "uid", str_from(stamp->sandbox_id));
    add_given(container, "name", str_from(stamp->sandbox_name));
}

static void add_origin(struct arena *arena, struct json record, const struct log_stamp *stamp)
{
    struct json metadata = json_add_object(record, "metadata");
    json_add_text(metadata, "version", "1.8.0");
    json_add_text(metadata, "uid", next_uid(arena));
    json_add_texts(metadata, "profiles",
                   (const char *const[]){"security_control", "container", "host", NULL});
    add_product(metadata, "product", stamp->source);

    /* Readers of OpenShell's records look here, and those of the schema in the device. */
    add_container(record, stamp);
    struct json device = json_add_object(record, "device");
    add_container(device, stamp);
    add_given(device, "hostname", str_from(stamp->sandbox_name));
    json_add_int(device, "type_id", OTHER);
    json_add_text(device, "type", "Sandbox");
    struct json os = json_add_object(device, "os");
    json_add_text(os, "name", "Linux");
    json_add_int(os, "type_id", 200);
}

static void add_process(struct json parent, struct str binary, uint32_t pid)
{
    struct json process = json_add_object(parent, "process");
    add_given(process, "name", binary.len ? binary : STR("-"));
    json_add_int(process, "pid", pid);
}

static void add_traffic(struct json record, const struct event *event,
                        const struct log_stamp *stamp)
{
    add_given(json_add_object(record, "src_endpoint"), "hostname", str_from(stamp->sandbox_name));
    if (event->host.len) {
        struct json endpoint = json_add_object(record, "dst_endpoint");
        struct address address;
        add_given(endpoint, address_parse(event->host, &address) ? "ip" : "domain", event->host);
        if (event->port)
            json_add_int(endpoint, "port", event->port);
    }
    if (event->engine.len) {
        struct json rule = json_add_object(record, "firewall_rule");
        add_given(rule, "name", event->policy.len ? event->policy : STR("-"));
        add_given(rule, "type", event->engine);
    }
}

static void add_request(struct json record, const struct event *event)
{
    struct json request = json_add_object(record, "http_request");
    if (is_listed_method(event->activity))
        add_given(request, "http_method", event->activity);
    if (!event->path.len) /* a URL must have one */
        return;
    struct json url = json_add_object(request, "url");
    add_given(url, "scheme", event->scheme);
    add_given(url, "hostname", event->host);
    json_add_int(url, "port", event->port);
    add_given(url, "path", event->path);
}

static void add_subject(struct json record, const struct event *event,
                        const struct log_stamp *stamp)
{
    if (event->class == EVENT_PROC)
        add_process(json_add_object(record, "actor"), STR("ultari"), 1);
    else if (event->binary.len)
        add_process(json_add_object(record, "actor"), event->binary, event->pid);
    switch (event->class) {
    case EVENT_HTTP:
        add_request(record, event);
        add_traffic(record, event, stamp);
        break;
    case EVENT_NET:
        add_traffic(record, event, stamp);
        break;
    case EVENT_PROC:
        add_process(record, event->binary, event->pid);
        if (event->exited)
            json_add_int(record, "exit_code", event->exit_code);
        break;
    case EVENT_FINDING: {
        struct json finding = json_add_object(record, "finding_info");
        json_add_str(finding, "uid", event->type);
        json_add_str(finding, "title", str_head(event->message, TEXT_LIMIT));
        break;
    }
    case EVENT_CONFIG:
        json_add_int(record, "state_id", OTHER);
        add_given(record, "state", event->activity);
        break;
    case EVENT_LIFECYCLE:
        add_product(record, "app", stamp->source);
        break;
    }
}

static void add_extras(struct json record, const struct event *event, const struct log_stamp *stamp)
{
    if (event->repeats)
        json_add_int(record, "count", (int64_t)event->repeats);
    if (!event->fields[0].key && !stamp->flood)
        return;
    struct json unmapped = json_add_object(record, "unmapped");
    for (size_t i = 0; i < EVENT_FIELDS && event->fields[i].key; i++) {
        const char *key = event->fields[i].key;
        if (strcmp(key, "version") == 0)
            key = "policy_version";
        else if (strcmp(key, "hash") == 0)
            key = "policy_hash";
        add_given(unmapped, key, event->fields[i].value);
    }
    if (stamp->flood)
        json_add_bool(unmapped, "flood", true);
}

/* Plain JSON may hold C1 controls, direction overrides and DEL, which a terminal would obey. */
static void write_printable(struct buf *out, struct json record)
{
    size_t len;
    AUTO_FREE char *text = yyjson_mut_val_write(record.value, YYJSON_WRITE_ESCAPE_UNICODE, &len);
    if (!text)
        abort();
    for (struct str rest = {text, len}, piece; str_next(&rest, '\x7f', &piece);) {
        buf_add(out, piece);
        if (rest.len)
            buf_add(out, STR("\\u007f"));
    }
}

void ocsf_write(struct buf *out, const struct event *event, const struct log_stamp *stamp)
{
    AUTO_ARENA struct arena arena = {0};
    struct json record = json_object(&arena);
    json_add_int(record, "time", (int64_t)stamp->time_ms);
    json_add_int(record, "severity_id", event->severity + 1);
    add_outcome(record, event);
    add_type(&arena, record, event);
    add_given(record, "message", event->message.len ? event->message : event->reason);
    add_origin(&arena, record, stamp);
    add_subject(record, event, stamp);
    add_extras(record, event, stamp);
    write_printable(out, record);
}
