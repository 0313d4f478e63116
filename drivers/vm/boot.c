#include "drivers/vm/boot.h"

#include "base/executable.h"
#include "base/file.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { CPIO_ALIGNMENT = 4 };

static void step_layout(struct wire *w, void *item)
{
    struct boot_step *step = item;
    step->kind = wire_enum(w, step->kind, STEP_KINDS);
    wire_cstr(w, &step->path);
    wire_cstr(w, &step->target);
    wire_bool(w, &step->writable);
    wire_bool(w, &step->in_memory);
}

void boot_plan_layout(struct wire *w, void *message)
{
    struct boot_plan *plan = message;
    wire_u32(w, &plan->uid);
    wire_u32(w, &plan->gid);
    wire_cstr(w, &plan->host_name);
    wire_bytes(w, &plan->limits, sizeof plan->limits);
    wire_cstr_list(w, &plan->modules);
    plan->steps = wire_array(w, plan->steps, &plan->step_count, sizeof *plan->steps, step_layout);
}

static bool is_devices(const struct spec_entry *entry)
{
    return strcmp(entry->path, "/dev") == 0;
}

/* So what the workload keeps there is quick, and counts against its memory. */
static bool lives_in_memory(const struct spec_entry *entry)
{
    return entry && entry->kind == SPEC_PRIVATE &&
           (entry->writable || entry->for_warden || is_devices(entry));
}

static void add_step(struct arena *arena, struct boot_plan *plan, const struct spec_entry *entry)
{
    struct boot_step step = {STEP_SHARE, entry->path, entry->source, entry->writable,
                             lives_in_memory(entry->parent)};
    if (lives_in_memory(entry))
        step.kind = is_devices(entry) ? STEP_DEVICES : STEP_MEMORY;
    else if (entry->kind == SPEC_LINK)
        step.kind = STEP_LINK;
    if (lives_in_memory(entry) || step.in_memory || step.writable)
        *ARENA_PUSH(arena, plan->steps, plan->step_count) = step;
}

static bool pad(int fd)
{
    off_t size = lseek(fd, 0, SEEK_CUR);
    return size >= 0 && fd_write_all(fd, (struct str){"\0\0\0", (size_t)-size % CPIO_ALIGNMENT});
}

/* In the "newc" format. */
static bool add_head(int fd, const char *name, size_t size)
{
    AUTO_BUF struct buf head = {0};
    const size_t fields[] = {0, S_IFREG | 0755, 0, 0, 1, 0, size, 0, 0, 0, 0, strlen(name) + 1, 0};
    buf_add(&head, STR("070701"));
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        buf_printf(&head, "%08zx", fields[i]);
    buf_add(&head, (struct str){name, strlen(name) + 1});
    return pad(fd) && fd_write_all(fd, buf_str(&head)) && pad(fd);
}

static bool add_file(int fd, const char *name, const char *path, size_t limit, struct err *err)
{
    struct stat st;
    AUTO_CLOSE int source = open(path, O_RDONLY | O_CLOEXEC);
    if (source < 0 || fstat(source, &st) < 0)
        return fail_errno(err, "cannot read %s", path);
    size_t size = size_min((size_t)st.st_size, limit);
    return (add_head(fd, name, size) && sendfile(fd, source, NULL, size) == (ssize_t)size) ||
           fail_errno(err, "cannot copy %s for the guest", path);
}

bool boot_write_initramfs(int fd, const struct spec *spec, const struct kernel *kernel,
                          struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct utsname host = {0};
    uname(&host);
    const char **modules = arena_alloc(&arena, kernel->module_count + 1, sizeof *modules);
    struct boot_plan plan = {spec->uid, spec->gid, host.nodename, spec->limits, .modules = modules};
    for (size_t i = 0; i < spec->entry_count; i++)
        add_step(&arena, &plan, &spec->entries[i]);
    for (size_t i = 0; i < kernel->module_count; i++) {
        modules[i] = strrchr(kernel->modules[i], '/');
        if (!add_file(fd, modules[i], kernel->modules[i], SIZE_MAX, err))
            return false;
    }
    if (!add_file(fd, BOOT_INIT, OWN_EXECUTABLE, executable_loaded_size(), err))
        return false;

    AUTO_BUF struct buf bytes = {0};
    boot_plan_layout(&(struct wire){.out = &bytes}, &plan);
    return (add_head(fd, BOOT_PLAN, bytes.len) && fd_write_all(fd, buf_str(&bytes)) &&
            add_head(fd, "TRAILER!!!", 0)) ||
           fail_errno(err, "cannot write the guest's initramfs");
}
