#include "drivers/kubernetes/roles.h"

#include "base/executable.h"
#include "base/file.h"

#include <fcntl.h>

int pod_install_main(const char *folder)
{
    struct err err;
    AUTO_CLOSE int place = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int copy =
        place < 0 ? -1 : openat(place, "ultari", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    AUTO_CLOSE int empty =
        copy < 0 ? -1 : openat(place, POD_EMPTY_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (empty >= 0 && executable_copy(copy))
        return EXIT_SUCCESS;
    err_set_errno(&err, "cannot copy Ultari into %s", folder);
    pod_say_last_words(err.text);
    return EXIT_FAILURE;
}

void pod_say_last_words(const char *text)
{
    AUTO_CLOSE int log = open(POD_TERMINATION_LOG, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (log >= 0)
        (void)!fd_write_all(log, str_from(text));
    report("%s", text);
}
