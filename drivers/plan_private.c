/* The folders and files that are the fence's own, whatever the host has under those names. */
#include "drivers/plan.h"

#include "base/file.h"
#include "policy/policy.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#define HOME "/home/sandbox"
#define SPARE_HOME "/run/home" /* for when /home is the host's */
#define JDK_TRUST_STORE "lib/security/cacerts"

enum { SSH_DROP_IN_MAX = 1 << 20 };

static const struct private_folder {
    const char *path;
    bool writable; /* unless the policy says otherwise */
    bool fixed;    /* the policy has no say */
} private_folders[] = {
    {"/tmp", true, false},      {"/run", false, false},    {"/var/log", false, false},
    {"/sandbox", false, false}, {"/proc", false, true},    {"/dev", false, true},
    {"/dev/shm", true, true},   {SPEC_TOOLS, false, true},
};

static const char *const devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty",
    "/dev/ptmx", "/dev/pts",  "/dev/fd",   "/dev/stdin",  "/dev/stdout",  "/dev/stderr",
};

static const struct private_folder *find_private(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(private_folders); i++)
        if (strcmp(path, private_folders[i].path) == 0)
            return &private_folders[i];
    return NULL;
}

bool plan_is_private(const char *path)
{
    return find_private(path) != NULL;
}

enum private_listing plan_list_private(struct plan *plan, const char *path, bool writable)
{
    const struct private_folder *folder = find_private(path);
    if ((folder && folder->fixed) || path_in(path, "/proc") || path_in(path, SPEC_MATERIAL) ||
        path_in(path, SPEC_LATE) || path_in(path, SETUP_FILES_FOLDER) || strcmp(path, HOME) == 0)
        return PRIVATE_GRANTED;
    if ((plan->storage || plan->spec->image_root) && path_in(path, SPEC_SANDBOX)) {
        plan_list_storage(plan, path, writable);
        return PRIVATE_GRANTED;
    }
    /* Among an image's files, an engine has mounted the host's. */
    if (plan->spec->image_root && path_in(path, "/sys")) {
        plan_add(plan, SPEC_PRIVATE, "/sys");
        return PRIVATE_GRANTED;
    }
    if (folder || path_in(path, SPEC_SANDBOX)) {
        plan_add(plan, SPEC_PRIVATE, path)->writable = writable;
        return PRIVATE_GRANTED;
    }
    for (size_t i = 0; i < ARRAY_LEN(devices); i++)
        if (path_in(path, devices[i]))
            return PRIVATE_GRANTED;
    bool other_device = path_in(path, "/dev") && !path_in(path, "/dev/shm");
    return other_device || path_in(path, SPEC_RESERVED) ? PRIVATE_ABSENT : NOT_PRIVATE;
}

static void add_folders(struct plan *plan)
{
    bool linked = !plan->spec->image_root && plan_covers(plan, SPEC_LINK, HOME);
    bool home_taken = plan_covers(plan, SPEC_SHARED, HOME) || linked;
    plan->spec->home = home_taken ? SPARE_HOME : HOME;
    const struct policy_filesystem *files = &plan->request->policy->filesystem;

    bool listed[ARRAY_LEN(private_folders)];
    for (size_t i = 0; i < ARRAY_LEN(private_folders); i++)
        listed[i] = plan_covers(plan, SPEC_PRIVATE, private_folders[i].path) ||
                    (strcmp(private_folders[i].path, SPEC_SANDBOX) == 0 &&
                     plan_covers(plan, plan_system_kind(plan), SPEC_SANDBOX)) ||
                    (strcmp(private_folders[i].path, "/tmp") == 0 && files->host_tmp &&
                     plan_covers(plan, SPEC_SHARED, "/tmp"));
    for (size_t i = 0; i < ARRAY_LEN(private_folders); i++)
        if (private_folders[i].fixed || !listed[i])
            plan_add(plan, SPEC_PRIVATE, private_folders[i].path)->writable =
                private_folders[i].writable;
    if (files->host_home && plan->homes[0])
        plan->spec->home = plan->homes[0];
    else
        plan_add_home(plan, SPARE_HOME);
    plan_add(plan, SPEC_PRIVATE, SETUP_FILES_FOLDER)->for_warden = true;
}

static void add_text(struct plan *plan, const char *path, const char *text)
{
    plan_add(plan, SPEC_FILE, path)->content = str_from(text);
}

/* The host's name, if it can stand as one word of /etc/hosts. */
static const char *host_name(struct arena *arena)
{
    struct utsname host;
    if (uname(&host) < 0)
        return "";
    for (const char *c = host.nodename; *c; c++)
        if (!ascii_is_alnum(*c) && !strchr("-_.", *c))
            return "";
    return arena_cstr(arena, str_from(host.nodename));
}

static void add_etc(struct plan *plan)
{
    const struct spec *spec = plan->spec;
    add_text(plan, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
    add_text(plan, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    add_text(plan, "/etc/hosts",
             arena_printf(plan->arena, "127.0.0.1 localhost %s\n::1 localhost\n",
                          host_name(plan->arena)));
    add_text(plan, "/etc/passwd",
             arena_printf(plan->arena,
                          "root:x:0:0::/root:/usr/sbin/nologin\n%s:x:%u:%u::%s:/bin/sh\n"
                          "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
                          spec->user, spec->uid, spec->gid, spec->home));
    add_text(plan, "/etc/group",
             arena_printf(plan->arena, "root:x:0:\n%s:x:%u:\nnogroup:x:65534:\n", spec->user,
                          spec->gid));
}

/* The entry that goes over a shared file, for the caller to fill; NULL if there is no such file. */
static struct spec_entry *cover_system_file(struct plan *plan, const char *path)
{
    struct place file = plan_locate_system(plan, path);
    bool shared =
        !file.error && S_ISREG(file.mode) && plan_covers(plan, plan_system_kind(plan), file.real);
    return shared ? plan_add(plan, SPEC_FILE, file.real) : NULL;
}

static void cover_java_trust_store(struct plan *plan, const char *folder, const char *name)
{
    struct spec_entry *cover =
        cover_system_file(plan, arena_printf(plan->arena, "%s/%s", folder, name));
    if (cover)
        cover->is_java_store = true;
}

static void cover_java_trust_stores(struct plan *plan)
{
    const char *java_home = plan_variable(plan, "JAVA_HOME");
    if (java_home && java_home[0] == '/')
        cover_java_trust_store(plan, java_home, JDK_TRUST_STORE);
    cover_java_trust_store(plan, "/etc/ssl/certs/java", "cacerts");
    cover_java_trust_store(plan, "/etc/pki/java", "cacerts");
    for (const char *const *jdk = plan_children(plan, "/usr/lib/jvm"); *jdk; jdk++)
        cover_java_trust_store(plan, *jdk, JDK_TRUST_STORE);
}

/* Inside, the host's root is nobody, and ssh refuses to include a file that nobody owns. */
static void cover_ssh_drop_in(struct plan *plan, const char *path)
{
    struct place file = plan_locate(plan, path);
    AUTO_BUF struct buf text = {0};
    struct err unreadable;
    if (file.error || !S_ISREG(file.mode) || !(file.mode & S_IROTH) ||
        plan_covers(plan, SPEC_HIDDEN, file.real) ||
        !file_read(file.real, SSH_DROP_IN_MAX, &text, &unreadable))
        return;
    struct spec_entry *cover = cover_system_file(plan, path);
    if (cover)
        cover->content = arena_str(plan->arena, buf_str(&text));
}

static void cover_ssh_drop_ins(struct plan *plan)
{
    if (plan->spec->image_root)
        return;
    for (const char *const *each = plan_children(plan, "/etc/ssh/ssh_config.d"); *each; each++)
        cover_ssh_drop_in(plan, *each);
    cover_ssh_drop_in(plan, "/etc/crypto-policies/back-ends/openssh.config");
}

static struct spec_entry *add_file(struct plan *plan, const char *path)
{
    if (path_in(path, SPEC_MATERIAL))
        return plan_add(plan, SPEC_FILE, path);
    return path[0] == '/' ? cover_system_file(plan, path) : plan_add_home_file(plan, path);
}

void plan_add_private(struct plan *plan)
{
    const struct spec_request *request = plan->request;
    add_folders(plan);
    add_etc(plan);
    cover_ssh_drop_ins(plan);
    if (request->late_files)
        plan_add(plan, SPEC_PRIVATE, SPEC_LATE);
    for (size_t i = 0; i < request->file_count; i++) {
        const struct spec_file *file = &request->files[i];
        struct spec_entry *entry = add_file(plan, file->path);
        if (entry)
            entry->content = file->content;
    }
    if (request->source.add_java_store)
        cover_java_trust_stores(plan);
}
