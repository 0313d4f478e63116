/* What the engine is asked for. */
#include "drivers/engine/container.h"

#include "base/file.h"
#include "drivers/engine/entry.h"
#include "drivers/engine/images.h"
#include "drivers/fence/identity.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

/* This binds the warden; the workload has the floor on top. An engine's default would not do: it
 * forbids the warden's namespaces and pidfd_getfd, and its refusals would outrank the floor's. A
 * call through an entry that it does not name would kill. */
#define SECCOMP_PROFILE \
    "{\"archMap\":[{\"architecture\":\"SCMP_ARCH_X86_64\"," \
    "\"subArchitectures\":[\"SCMP_ARCH_X86\",\"SCMP_ARCH_X32\"]}," \
    "{\"architecture\":\"SCMP_ARCH_AARCH64\",\"subArchitectures\":[\"SCMP_ARCH_ARM\"]}]," \
    "\"defaultAction\":\"SCMP_ACT_ALLOW\",\"syscalls\":[{\"action\":\"SCMP_ACT_ERRNO\"," \
    "\"names\":[\"ptrace\",\"mount\",\"umount2\",\"pivot_root\",\"chroot\",\"open_tree\"," \
    "\"move_mount\",\"fsopen\",\"fspick\",\"mount_setattr\",\"open_by_handle_at\",\"setns\"," \
    "\"bpf\",\"perf_event_open\",\"userfaultfd\",\"add_key\",\"request_key\",\"keyctl\"," \
    "\"syslog\",\"init_module\",\"finit_module\",\"delete_module\",\"kexec_load\"," \
    "\"kexec_file_load\",\"io_uring_setup\"]}]}"

enum { MOST_OF_A_LIMIT = 1 << 20, NANOS_PER_MILLI = 1000000 };

/* The image's user then owns its own files. That id may be a person's on the host, so no folder of
 * root's is lent to it. */
uint32_t container_stand_in(const struct spec_request *request)
{
    uint32_t uid = request->image && !request->workdir ? request->image->config.uid : 0;
    return uid ? uid : IDENTITY_STAND_IN;
}

/* On the host the container is whoever the keeper is. The entry then maps that to the spec's. */
static void add_user(const struct engine *engine, const struct spec_request *request,
                     struct json body, struct json host)
{
    struct image_config image = request->image ? request->image->config : (struct image_config){0};
    uint32_t uid = geteuid(), gid = getegid();
    const char *users = "host";
    if (uid == 0) {
        uid = gid = container_stand_in(request);
    } else if (engine->rootless && engine->is_podman && image.uid) {
        uid = image.uid;
        gid = image.gid ? image.gid : uid;
        users = arena_printf(engine->arena, "keep-id:uid=%u,gid=%u", uid, gid);
    } else if (engine->rootless) {
        /* The user is that engine's root, whom only this lets the entry map. It is lost there. */
        uid = gid = 0;
        json_add_texts(host, "CapAdd", TEXTS("SETFCAP"));
    }
    json_add_text(body, "User", arena_printf(engine->arena, "%u:%u", uid, gid));
    json_add_text(host, "UsernsMode", users);
}

static void add_mount(struct json mounts, const char *source, const char *target)
{
    struct json mount = json_add_object(mounts, NULL);
    json_add_text(mount, "Type", "bind");
    json_add_text(mount, "Source", source);
    json_add_text(mount, "Target", target);
    json_add_bool(mount, "ReadOnly", true);
}

static void add_own_limit(struct json limits, const char *name, __typeof__(RLIMIT_NOFILE) resource)
{
    struct rlimit own;
    getrlimit(resource, &own);
    struct json limit = json_add_object(limits, NULL);
    json_add_text(limit, "Name", name);
    json_add_int(limit, "Soft", (int64_t)size_min(own.rlim_max, MOST_OF_A_LIMIT));
    json_add_int(limit, "Hard", (int64_t)size_min(own.rlim_max, MOST_OF_A_LIMIT));
}

static void add_limits(const struct engine *engine, const struct spec_limits *limits,
                       struct json host)
{
    json_add_int(host, "NanoCpus", (int64_t)limits->cpu_millis * NANOS_PER_MILLI);
    json_add_int(host, "Memory", (int64_t)limits->memory_bytes);
    json_add_int(host, "MemorySwap", (int64_t)limits->memory_bytes);
    /* An engine may default to the host's, whose root would show none of these limits. */
    if (limits->cpu_millis || limits->memory_bytes)
        json_add_text(host, "CgroupnsMode", "private");
    if (!engine->is_podman)
        return;
    /* Its defaults can be more than it may grant, and fewer processes than a build needs. */
    json_add_int(host, "PidsLimit", -1);
    struct json ulimits = json_add_array(host, "Ulimits");
    add_own_limit(ulimits, "nofile", RLIMIT_NOFILE);
    add_own_limit(ulimits, "nproc", RLIMIT_NPROC);
}

/* Podman takes the name of a file, and Docker its text. */
static bool add_security(const struct container *container, struct json host, struct err *err)
{
    struct arena *arena = container->engine->arena;
    const char *profile = SECCOMP_PROFILE;
    if (container->engine->is_podman) {
        if (!fd_write_all(container->lease, str_from(profile)))
            return fail_errno(err, "cannot write in %s", container->folder);
        profile = arena_printf(arena, "%s/%s", container->folder, container->name);
    }
    /* Under SELinux the user's files would have to be labelled anew. */
    json_add_texts(
        host, "SecurityOpt",
        TEXTS("no-new-privileges", "label=disable", arena_printf(arena, "seccomp=%s", profile)));
    json_add_texts(host, "CapDrop", TEXTS("ALL"));
    json_add_text(host, "NetworkMode", "none");
    return true;
}

/* The image's folders are not the keeper's to write, so the engine makes what the tree may have to
 * mount on. Any file or folder will do to ask for that. */
static bool add_mount_points(const struct container *container, const char *workdir,
                             struct json mounts, struct err *err)
{
    struct arena *arena = container->engine->arena;
    const char *file = arena_printf(arena, "%s/%s", container->folder, container->name);
    const char *folder = arena_printf(arena, "%s/empty", container->folder);
    for (const char *const *path = TEXTS(ENTRY_PLACED_FILES, "/etc/hosts", "/etc/resolv.conf");
         *path; path++)
        add_mount(mounts, file, *path);
    for (const char *const *path = TEXTS(ENTRY_PLACED_FOLDERS); *path; path++)
        add_mount(mounts, folder, *path);
    /* What lies directly in the root needs none, and a folder that cannot be shared is refused. */
    AUTO_FREE char *real = workdir ? realpath(workdir, NULL) : NULL;
    if (real && strchr(real + 1, '/') && str_choice("/home/sandbox|/var/log", str_from(real)) < 0)
        add_mount(mounts, folder, real);
    return dir_create(folder, 0755, err);
}

/* An engine follows the image's links when it mounts, and adds the image's volumes last. So at any
 * path that an image could know, it could have a program of its own run in place of the entry. */
static const char *unforeseeable(const struct container *container, const char *name)
{
    return arena_printf(container->engine->arena, "/.%s/%s", container->name, name);
}

struct json container_describe_idle(const struct container *container, const char *image)
{
    struct json body = json_object(container->engine->arena);
    json_add_text(body, "Image", image);
    json_add_texts(body, "Entrypoint", TEXTS(unforeseeable(container, "ultari")));
    json_add_texts(body, "Cmd", TEXTS(ENTRY_COMMAND, unforeseeable(container, "socket")));
    json_add_text(body, "WorkingDir", SPEC_SANDBOX); /* so that the engine makes it */
    json_add_bool(body, "NetworkDisabled", true);
    json_add_texts(json_add_object(body, "Healthcheck"), "Test", TEXTS("NONE"));
    struct json labels = json_add_object(body, "Labels");
    json_add_text(labels, "ultari", "sandbox");
    json_add_text(labels, "ultari.leases", container->folder);
    return body;
}

bool container_describe(const struct container *container, const struct spec_request *request,
                        const char *socket, struct buf *out, struct err *err)
{
    const struct engine *engine = container->engine;
    char self[PATH_MAX] = "";
    struct utsname machine;
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0 || uname(&machine) < 0)
        return fail_errno(err, "cannot find Ultari's own executable");

    struct json body = container_describe_idle(container, request->image ? request->image->id
                                                                         : ENGINE_EMPTY_IMAGE);
    json_add_text(body, "Hostname", machine.nodename);
    struct json host = json_add_object(body, "HostConfig");
    json_add_bool(host, "AutoRemove", true);
    json_add_bool(host, "Init", false);
    json_add_text(json_add_object(host, "LogConfig"), "Type", "none");
    struct json mounts = json_add_array(host, "Mounts");
    add_mount(mounts, self, unforeseeable(container, "ultari"));
    add_mount(mounts, socket, unforeseeable(container, "socket"));
    add_user(engine, request, body, host);
    add_limits(engine, &request->limits, host);
    if (!add_security(container, host, err) ||
        (request->image && !add_mount_points(container, request->workdir, mounts, err)))
        return false;
    json_write(out, body);
    return true;
}

/* `unified` and `legacy` name the file in each version of control groups. */
static bool is_limited(int cgroups, const char *unified, const char *legacy, uint64_t most)
{
    AUTO_CLOSE int fd = openat(cgroups, unified, O_RDONLY | O_CLOEXEC);
    AUTO_BUF struct buf text = {0};
    if (fd < 0)
        fd = openat(cgroups, legacy, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, BUFSIZ, &text))
        return false;
    struct str value = str_trim(buf_str(&text));
    uint64_t limit;
    return str_to_u64(str_head(value, str_find(value, ' ')), most, &limit);
}

bool container_check_limits(const struct container *container, int cgroups,
                            const struct spec_limits *limits, struct err *err)
{
    enum { PERIOD_MICROS_PER_MILLI = 100 };
    bool memory =
        !limits->memory_bytes ||
        is_limited(cgroups, "memory.max", "memory/memory.limit_in_bytes", limits->memory_bytes);
    bool cpu = !limits->cpu_millis || is_limited(cgroups, "cpu.max", "cpu/cpu.cfs_quota_us",
                                                 limits->cpu_millis * PERIOD_MICROS_PER_MILLI);
    return (memory && cpu) ||
           fail(err,
                "%s did not apply %s; a rootless engine needs control groups of version 2 with "
                "that controller delegated to you",
                container->engine->kind->name, memory ? "--cpu" : "--memory");
}
