#include "cli/launch/create_extras.h"

#include "base/file.h"
#include "base/quantity.h"
#include "cli/access/forwarder.h"
#include "cli/access/transfer.h"

/* The kernel takes no smaller share, and the fence's own processes need some memory. */
enum { MIN_CPU_MILLIS = 10, MIN_MEMORY = 8 << 20 };

/* *out is left alone if there is no text. */
static bool read_quantity(const char *text, uint64_t (*read)(const char *), uint64_t least,
                          uint64_t most, uint64_t *out)
{
    if (!text)
        return true;
    *out = read(text);
    return *out >= least && *out <= most;
}

bool create_extras_read(const struct args *args, struct spec_limits *limits, struct err *err)
{
    *limits = (struct spec_limits){0};
    if (!read_quantity(args_value(args, "cpu"), quantity_cpu_millis, MIN_CPU_MILLIS, 10000000,
                       &limits->cpu_millis))
        return fail(err, "--cpu takes a number of cores from 0.01 to 10000, such as 2.5 or 500m");
    if (!read_quantity(args_value(args, "memory"), quantity_bytes, MIN_MEMORY, (uint64_t)1 << 50,
                       &limits->memory_bytes))
        return fail(err, "--memory takes a size of at least 8Mi, such as 512Mi or 8G");
    if (args_has(args, "upload") && *args->tail)
        return fail(err, "--upload cannot go with a command, which would start before the files "
                         "are there; run it with 'sandbox exec' afterwards");
    struct forward forward;
    return !args_has(args, "forward") ||
           forward_parse(args_value(args, "forward"), false, &forward, err);
}

static struct upload read_upload(struct args *args, const char *text)
{
    struct str local, destination;
    str_cut(str_from(text), ':', &local, &destination);
    return (struct upload){arena_cstr(&args->arena, local), arena_cstr(&args->arena, destination),
                           args_has(args, "no-git-ignore")};
}

bool create_extras_check(struct args *args, struct err *err)
{
    for (const char *const *each = args_values(args, "upload"); *each; each++) {
        struct upload upload = read_upload(args, *each);
        if (!upload_check(&args->arena, &upload, err))
            return false;
    }
    const char *port = args_value(args, "forward");
    struct forward forward;
    if (!port)
        return true;
    AUTO_CLOSE int trial =
        forward_parse(port, false, &forward, err) ? forward_listen(&forward, err) : -1;
    return trial >= 0;
}

bool create_extras_apply(struct args *args, const char *sandbox, struct err *err)
{
    for (const char *const *each = args_values(args, "upload"); *each; each++) {
        struct upload upload = read_upload(args, *each);
        if (!upload_to(&args->arena, sandbox, &upload, err))
            return false;
    }
    const char *port = args_value(args, "forward");
    struct forward forward = {.sandbox = sandbox};
    return !port || (forward_parse(port, false, &forward, err) &&
                     forward_run(&args->arena, &forward, true, err));
}
