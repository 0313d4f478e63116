/* The gateway's child that cleans up in Kubernetes clusters (gateway/clusters.h). */
#include "drivers/kubernetes/sweep.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/launch/settings.h"

#include <signal.h>
#include <unistd.h>

enum { ORDER_MAX = 1 << 20 };

static int run_sweep(struct args *args, struct err *err)
{
    AUTO_BUF struct buf text = {.secret = true};
    yyjson_val *values;
    if (isatty(STDIN_FILENO) || !fd_read_all(STDIN_FILENO, ORDER_MAX, &text) ||
        !json_parse(&args->arena, buf_str(&text), &values, err)) {
        err_set(err, "this command is internal; the gateway cleans up by itself");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    struct settings settings = launch_read_settings(&args->arena, values);
    return sweep_everywhere(&settings) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_sandbox_sweep = {.name = "sweep", .offline = true, .run = run_sweep};
