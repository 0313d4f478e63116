#include "drivers/vm/kernel.h"

#include "base/file.h"
#include "base/pathname.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#define REMEDY "name another kernel in the setting vm_kernel, as docs/vm.md shows"

/* The x86 boot protocol. */
enum { MAGIC_AT = 0x202, VERSION_POINTER_AT = 0x20e, VERSION_BASE = 0x200 };
enum { OLDEST_MAJOR = 6, OLDEST_MINOR = 2, MAX_LIST = 16 << 20 };

static const char *const drivers[] = {"virtio_pci", "virtio_console", "virtiofs"};

static const char *running_image(struct arena *arena)
{
    struct utsname host = {0};
    uname(&host);
    const char *beside_modules = arena_printf(arena, "/lib/modules/%s/vmlinuz", host.release);
    return access(beside_modules, R_OK) == 0
               ? beside_modules
               : arena_printf(arena, "/boot/vmlinuz-%s", host.release);
}

static bool read_release(const char *image, char *release, size_t size, struct err *err)
{
    AUTO_CLOSE int fd = open(image, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail(err, "cannot read the kernel %s (%s)", image, strerror(errno));
    char magic[4];
    uint16_t at;
    if (pread(fd, magic, sizeof magic, MAGIC_AT) != sizeof magic ||
        memcmp(magic, "HdrS", sizeof magic) != 0 ||
        pread(fd, &at, sizeof at, VERSION_POINTER_AT) != sizeof at ||
        pread(fd, release, size - 1, VERSION_BASE + at) <= 0)
        return fail(err, "%s is not a Linux kernel for x86-64 (a vmlinuz or bzImage file)", image);
    release[strcspn(release, " /")] = '\0';
    char *dot;
    unsigned long major = strtoul(release, &dot, 10), minor = *dot ? strtoul(dot + 1, NULL, 10) : 0;
    if (major < OLDEST_MAJOR || (major == OLDEST_MAJOR && minor < OLDEST_MINOR))
        return fail(err, "%s is Linux %s, and the guest needs %d.%d or later", image, release,
                    OLDEST_MAJOR, OLDEST_MINOR);
    return true;
}

static const char *find_modules(struct arena *arena, const char *image, const char *release)
{
    static const char *const ways[] = {"../lib/modules", "../usr/lib/modules", ".."};
    struct str folder = pathname_folder(str_from(image));
    for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
        const char *path = arena_printf(arena, "%.*s/%s/%s", STR_ARG(folder), ways[i], release);
        if (access(arena_printf(arena, "%s/modules.builtin", path), F_OK) == 0)
            return path;
    }
    return NULL;
}

/* The line of modules.builtin or modules.dep that is about a driver; empty if there is none. */
static struct str find_line(struct str list, const char *driver)
{
    for (struct str line, file, rest; str_next(&list, '\n', &line);) {
        str_cut(line, ':', &file, &rest);
        file = str_skip(file, str_find_last(file, '/') + 1);
        if (str_consume(&file, str_from(driver)) && str_starts(file, STR(".ko")))
            return line;
    }
    return STR("");
}

static void add_module(struct arena *arena, struct kernel *kernel, const char *folder,
                       struct str file)
{
    const char *path = arena_printf(arena, "%s/%.*s", folder, STR_ARG(file));
    for (size_t i = 0; i < kernel->module_count; i++)
        if (strcmp(kernel->modules[i], path) == 0)
            return;
    *ARENA_PUSH(arena, kernel->modules, kernel->module_count) = path;
}

/* A line of modules.dep names a module, then what it needs; the last is loaded first. */
static void add_with_needs(struct arena *arena, struct kernel *kernel, const char *folder,
                           struct str line)
{
    struct str module, needs;
    str_cut(line, ':', &module, &needs);
    for (size_t space; (space = str_find_last(needs, ' ')) < needs.len;
         needs = str_head(needs, space))
        add_module(arena, kernel, folder, str_skip(needs, space + 1));
    add_module(arena, kernel, folder, module);
}

static bool list_modules(struct arena *arena, struct kernel *kernel, const char *folder,
                         struct err *err)
{
    AUTO_BUF struct buf built_in = {0};
    AUTO_BUF struct buf loadable = {0};
    if (!file_read(arena_printf(arena, "%s/modules.builtin", folder), MAX_LIST, &built_in, err))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(drivers); i++) {
        if (find_line(buf_str(&built_in), drivers[i]).len)
            continue;
        if (!loadable.len &&
            !file_read(arena_printf(arena, "%s/modules.dep", folder), MAX_LIST, &loadable, err))
            return fail_prefix(err, "the kernel %s needs modules", kernel->image);
        struct str line = find_line(buf_str(&loadable), drivers[i]);
        if (!line.len)
            return fail(err, "the kernel %s has no %s driver", kernel->image, drivers[i]);
        add_with_needs(arena, kernel, folder, line);
    }
    return true;
}

static bool examine(struct arena *arena, struct kernel *kernel, struct err *err)
{
    char release[128] = "";
    if (!read_release(kernel->image, release, sizeof release, err))
        return false;
    const char *folder = find_modules(arena, kernel->image, release);
    return !folder || list_modules(arena, kernel, folder, err);
}

bool kernel_find(const char *chosen, struct arena *arena, struct kernel *out, struct err *err)
{
    struct err cause;
    *out = (struct kernel){.image = *chosen ? chosen : running_image(arena)};
    return examine(arena, out, &cause) ||
           fail(err, "%s%s; " REMEDY,
                *chosen ? "" : "the host's kernel cannot be the guest's: ", cause.text);
}
