#include "cli/commands.h"
#include "cli/upstream.h"
#include "cli/verify/probe.h"
#include "drivers/engine/entry.h"
#include "drivers/kubernetes/roles.h"
#include "drivers/vm/vm.h"
#include "net/http_client.h"
#include "plugins/script.h"
#include "warden/transfer.h"
#include "warden/warden.h"

#include <fcntl.h>
#include <unistd.h>

/* Otherwise the first file opened would be taken for a standard stream. Reads and writes on
 * an O_PATH descriptor fail just as on a closed one. */
static bool reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_PATH) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    if (!reserve_standard_streams())
        return EXIT_FAILURE;
    const char *role = argc > 1 ? argv[1] : "";
    if (strcmp(role, "warden") == 0)
        return warden_main(argc, argv);
    if (argc > 2 && strcmp(role, ENTRY_COMMAND) == 0)
        return entry_main(argv[2]);
    if (strcmp(role, "script-host") == 0)
        return script_host_main();
    if (strcmp(role, "transfer") == 0)
        return transfer_main(argc, argv);
    if (strcmp(role, VM_HOST_ROLE) == 0)
        return vm_host_main(argc, argv);
    if (strcmp(role, VM_GUEST_ROLE) == 0)
        return vm_guest_main();
    if (strcmp(role, OUTER_BRIDGE_ROLE) == 0)
        return outer_bridge_main();
    if (argc > 2 && strcmp(role, POD_INSTALL_ROLE) == 0)
        return pod_install_main(argv[2]);
    if (strcmp(role, POD_BRIDGE_ROLE) == 0)
        return pod_bridge_main(argc, argv);
    if (strcmp(role, POD_ATTACH_ROLE) == 0)
        return pod_attach_main();
    if (strcmp(role, PROBE_ROLE) == 0)
        return probe_main(argc, argv);
    http_client_take_settings(upstream_settings, NULL);
    return command_dispatch(&command_root, argc, argv);
}
