/* The supervisor's side: what is to be booted, and how. */
#include "drivers/vm/vm.h"

#include "base/file.h"
#include "base/pathwalk.h"
#include "base/settings.h"
#include "drivers/fence/bubblewrap.h"
#include "drivers/fence/tree.h"
#include "drivers/keeper/custody.h"
#include "drivers/program.h"
#include "drivers/vm/boot.h"
#include "drivers/vm/kvm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_CORES = 16, DEFAULT_MIB = 4096, KERNEL_MIB = 192, BOOT_MS = 150000 };
enum { FD_KERNEL, FD_INITRAMFS, FD_MEMORY_EVENTS, FD_KVM };

struct machine {
    struct arena arena;
    const char *qemu;
    struct kernel kernel;
    bool accelerated;
    struct keeper_program program;
    const char **arguments;
    size_t argument_count;
};

static void machine_free(struct machine *machine)
{
    for (size_t i = 0; i < machine->program.fd_count; i++)
        fd_close(&machine->program.fds[i]);
    arena_free(&machine->arena);
}

static bool find_parts(struct machine *machine, const struct settings *settings, struct err *err)
{
#ifndef __x86_64__
    return fail(err, "the vm driver runs on x86-64 only; choose another driver");
#endif
    if (!landlock_abi())
        return landlock_check(err);
    machine->qemu = program_find(&machine->arena, "qemu-system-x86_64");
    if (!machine->qemu || !path_in(machine->qemu, "/usr"))
        return fail(err, "there is no qemu-system-x86_64 in /usr/bin or /usr/local/bin; install "
                         "QEMU, as with 'apt install qemu-system-x86'");
    return bwrap_find(err) && kernel_find(settings_text(settings, SETTING_VM_KERNEL),
                                          &machine->arena, &machine->kernel, err);
}

static bool vm_probe(const struct settings *settings, struct err *err)
{
    CLEANUP(machine_free) struct machine machine = {0};
    return find_parts(&machine, settings, err);
}

/* Takes fd. */
static bool hand_down(struct machine *machine, int fd)
{
    AUTO_CLOSE int low = fd;
    int high = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, KEEPER_FIRST_FD);
    machine->program.fds[machine->program.fd_count++] = high;
    return high >= 0;
}

/* Copies, since QEMU opens files by name, and may be a user who cannot read the originals. */
static bool prepare_files(struct machine *machine, const struct spec *spec, struct err *err)
{
    const int *fds = machine->program.fds;
    for (int i = FD_KERNEL; i <= FD_MEMORY_EVENTS; i++)
        if (!hand_down(machine, memfd_create("ultari-vm", MFD_CLOEXEC)))
            return fail_errno(err, "cannot prepare the virtual machine");
    struct stat st;
    AUTO_CLOSE int image = open(machine->kernel.image, O_RDONLY | O_CLOEXEC);
    if (image < 0 || fstat(image, &st) < 0 ||
        sendfile(fds[FD_KERNEL], image, NULL, (size_t)st.st_size) != st.st_size)
        return fail_errno(err, "cannot read the kernel %s", machine->kernel.image);
    return boot_write_initramfs(fds[FD_INITRAMFS], spec, &machine->kernel, err);
}

static bool attach_kvm(const struct keeper_program *program)
{
    return kvm_attach_copy(program->fds[FD_KVM]);
}

static void add(struct machine *machine, const char *const *words)
{
    for (; *words; words++)
        *ARENA_PUSH(&machine->arena, machine->arguments, machine->argument_count) = *words;
}

#define ADD(machine, ...) add(machine, (const char *const[]){__VA_ARGS__, NULL})

static void add_fence(struct machine *machine)
{
    static const char *const system[] = {"/usr", "/lib", "/lib64", "/etc/ld.so.cache"};
    const char *tree = TREE_ROOT, *self = VM_TREE TREE_WARDEN;
    for (size_t i = 0; i < ARRAY_LEN(system); i++)
        ADD(machine, "--ro-bind-try", system[i], system[i]);
    if (machine->accelerated)
        ADD(machine, "--dev-bind", machine->program.prepare ? KVM_COPY : KVM_DEVICE, KVM_DEVICE);
    ADD(machine, "--bind", tree, VM_TREE, "--proc", "/proc", "--remount-ro", "/", "--chdir", "/",
        self, VM_HOST_ROLE,
        arena_printf(&machine->arena, "%d", machine->program.fds[FD_MEMORY_EVENTS]));
}

/* The limits themselves are a control group in the guest, whose kernel needs room besides. */
static uint64_t memory_mib(const struct spec_limits *limits)
{
    uint64_t host = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) >> 20;
    uint64_t wanted = size_min(limits->memory_bytes >> 20, host);
    return limits->memory_bytes ? wanted + wanted / 32 + KERNEL_MIB
                                : size_min(host / 2, DEFAULT_MIB);
}

/* Each emulated core slows the boot. */
static size_t core_count(const struct machine *machine, const struct spec_limits *limits)
{
    size_t most = size_min((size_t)sysconf(_SC_NPROCESSORS_ONLN), MAX_CORES);
    if (limits->cpu_millis)
        return size_min((limits->cpu_millis + 999) / 1000, most);
    return machine->accelerated ? most : 1;
}

/* With room for one core only, QEMU before 8.1 drops an emulated guest's memory barriers, and then
 * a device's interrupt can be lost. */
static const char *describe_cores(struct machine *machine, size_t cores)
{
    return arena_printf(&machine->arena, "%zu,maxcpus=%zu", cores, size_max(cores, 2));
}

/* An emulator does not see the file server write to memory, and would go on running the code that
 * a page held before, unless the guest clears each page itself. And QEMU 7.2 can corrupt the
 * flags in CMPXCHG16B, on which the kernel's allocator would then crash. The self-tests of the
 * kernel's ciphers are a tenth of an emulated boot. */
static const char *kernel_command_line(struct machine *machine, size_t cores)
{
    return arena_printf(
        &machine->arena,
        "console=ttyS0 quiet panic=-1 oops=panic no_timer_check nr_cpus=%zu%s -- %s", cores,
        machine->accelerated ? "" : " init_on_alloc=1 clearcpuid=cx16 cryptomgr.notests",
        VM_GUEST_ROLE);
}

static void add_qemu(struct machine *machine, const struct spec_limits *limits)
{
    struct arena *arena = &machine->arena;
    const int *fds = machine->program.fds;
    uint64_t mib = memory_mib(limits);
    size_t cores = core_count(machine, limits);
    ADD(machine, machine->qemu, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
        "-nic", "none", "-serial", "stdio", "-sandbox",
        "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    ADD(machine, "-machine", "q35,memory-backend=memory,sata=off,smbus=off,i8042=off,smm=off",
        "-accel", machine->accelerated ? "kvm" : "tcg", "-cpu",
        machine->accelerated ? "host" : "max", "-smp", describe_cores(machine, cores), "-m",
        arena_printf(arena, "%" PRIu64, mib), "-object",
        arena_printf(arena, "memory-backend-memfd,id=memory,share=on,size=%" PRIu64 "M", mib));
    ADD(machine, "-chardev", arena_printf(arena, "socket,id=port,fd=%d", VM_PORT_FD), "-device",
        "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port");
    ADD(machine, "-chardev", arena_printf(arena, "socket,id=tree,fd=%d", VM_SHARE_FD), "-device",
        arena_printf(arena, "vhost-user-fs-pci,chardev=tree,tag=%s,queue-size=1024", VM_TREE_TAG));
    ADD(machine, "-kernel", arena_printf(arena, "%s", fd_name(fds[FD_KERNEL]).text), "-initrd",
        arena_printf(arena, "%s", fd_name(fds[FD_INITRAMFS]).text), "-append",
        kernel_command_line(machine, cores));
}

/* The guest has nothing that is not granted, so this gives nothing away. It keeps /etc readable
 * when late files replace that folder, which the guest takes for a new one with no rule. */
static void grant_reading_everywhere(const struct msg_setup *setup)
{
    for (size_t i = 0; i < setup->rule_count; i++)
        if (setup->rules[i].grant == LANDLOCK_LIST && strcmp(setup->rules[i].path, "/") == 0)
            setup->rules[i].grant = LANDLOCK_READ;
}

static bool vm_start(const struct spec *spec, struct sandbox *box, struct err *err)
{
    CLEANUP(machine_free) struct machine machine = {0};
    if (!find_parts(&machine, &spec->settings, err) || !prepare_files(&machine, spec, err))
        return false;
    const char *no_kvm = kvm_obstacle();
    machine.accelerated = !no_kvm;
    if (machine.accelerated && geteuid() == 0) {
        machine.program.prepare = attach_kvm;
        if (!hand_down(&machine, kvm_make_copy()))
            return fail_errno(err, "cannot lend " KVM_DEVICE " to the sandbox's user");
    }
    add_fence(&machine);
    add_qemu(&machine, &spec->limits);
    *ARENA_PUSH(&machine.arena, machine.arguments, machine.argument_count) = NULL;
    machine.program.arguments = machine.arguments;

    grant_reading_everywhere(&spec->setup);
    struct spec unlimited = *spec;
    unlimited.limits = (struct spec_limits){0};
    if (!custody_start(&unlimited, &machine.program, box, err))
        return false;
    box->memory_events = fd_take(&machine.program.fds[FD_MEMORY_EVENTS]);
    box->remark = no_kvm;
    return true;
}

const struct driver driver_vm = {
    .name = "vm",
    .own_kernel = true,
    .boot_ms = BOOT_MS,
    .probe = vm_probe,
    .find_image = image_find,
    .start = vm_start,
    .collect = custody_collect,
    .add_late_files = custody_add_late_files,
    .memory_kills = custody_memory_kills,
    .stop = custody_stop,
    .end = custody_end,
};
