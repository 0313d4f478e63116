/* A driver builds the outer fence that a spec describes, starts the warden in it and supplies
 * the channel to that warden. Shared code never tests a driver's name. */
#pragma once

#include "base/err.h"
#include "drivers/image/image.h"
#include "drivers/spec.h"

#include <sys/types.h>

/* A fence that has been started. */
struct sandbox {
    /* A Unix stream socket to the warden, for the caller to use and close. It ends when the
     * fence does, or if the fence cannot be built; `stop` then says why. */
    int channel;
    /* Readable when `collect` has something to do. The driver closes it in `stop`. */
    int reports;
    /* Set by the caller before `start`: receives what the user should be told, such as a file
     * that was set aside, as one line. It can hold any bytes that a path can. */
    void (*on_notice)(void *context, const char *text);
    /* The same, for a remote driver: what the fence is waiting for, as in struct msg_condition.
     * It comes again with `overdue` once the user should be told. */
    void (*on_condition)(void *context, const char *reason, const char *message, bool overdue);
    void *context;

    /* Set by `start`, or NULL: a line for whoever starts the sandbox. */
    const char *remark;

    /* Set by the caller before `end`, if the workload is known to have written no byte. */
    bool idle;

    /* The driver's own. */
    void *prepared;
    pid_t process;
    int memory_events;
    bool failed;
    struct err cause;
};

struct driver {
    const char *name;
    bool is_engine;   /* it has images of its own */
    bool own_kernel;  /* the workload does not share the host's */
    uint64_t boot_ms; /* how much longer than usual its warden may take to answer */
    /* Has this host what the driver needs? If not, err says what to install or enable. */
    bool (*probe)(const struct settings *settings, struct err *err);
    /* With `fetch`, `name` is what the user typed, and a missing image is pulled, with progress on
     * stderr. Otherwise it is an id that an earlier call gave. */
    bool (*find_image)(struct arena *arena, const char *name, bool fetch, struct image *out,
                       struct err *err);
    /* Optional: does what must come before planning, and completes the request. It may block. What
     * it began ends with the caller, unless `start` follows. */
    bool (*prepare)(struct spec_request *request, struct arena *arena, struct sandbox *box,
                    struct err *err);
    /* Begins to build the fence and returns without waiting for it. The warden runs only once
     * all of spec is enforced. Afterwards the caller may free spec and give up every privilege:
     * the other calls only use the descriptors and wait for a child. The fence ends when the
     * caller does, however that happens. */
    bool (*start)(const struct spec *spec, struct sandbox *box, struct err *err);
    /* A remote driver has this in place of `prepare`, `start` and `add_late_files`. Its fence is
     * planned where it runs, on an image and with no file of this host; see MSG_SETUP_PLANNED. */
    bool (*dispatch)(const struct spec_request *request, struct sandbox *box, struct err *err);
    /* Of a remote driver: the image for when none is named, and one that holds only Ultari. */
    enum setting default_image;
    const char *(*bare_image)(const struct settings *settings);
    /* Hands pending notices to on_notice, without blocking. False once the fence has ended:
     * stop watching `reports` then. */
    bool (*collect)(struct sandbox *box);
    /* Puts the spec's late files in the running fence; call it at most once. With `wait` it blocks
     * until they are there. A failure is a notice. */
    void (*add_late_files)(struct sandbox *box, bool wait);
    /* How many processes the kernel has killed for the memory limit; 0 once stopped. */
    uint64_t (*memory_kills)(const struct sandbox *box);
    /* Ends every process, hands over the last notices and leaves nothing behind. False if the
     * fence had failed, with cause and remedy in err. Safe to repeat. */
    bool (*stop)(struct sandbox *box, struct err *err);
    /* The first half of `stop`, which must follow: the workload is dead and the notices are in,
     * but the kernel may still be taking down the fence's mounts. */
    void (*end)(struct sandbox *box);
};

/* Its sandboxes run on another machine, and have no file of this one. */
static inline bool driver_is_remote(const struct driver *driver)
{
    return driver->dispatch != NULL;
}

extern const struct driver driver_bwrap;
extern const struct driver driver_docker, driver_podman, driver_vm, driver_kubernetes;

/* In the order of preference; ends with NULL. */
extern const struct driver *const drivers[];
const struct driver *driver_find(const char *name, struct err *err);
