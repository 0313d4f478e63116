/* What a workload's programs say of themselves: a script's first line, and a process's name. */
#include "base/shebang.h"
#include "tests/fuzz/fuzz.h"
#include "warden/proc.h"

#include <fcntl.h>
#include <sys/prctl.h>

/* The interpreter is one word, and nothing after the first line changes it. */
FUZZ_PART(workload, 'i', shebang, "tests/unit/setup_test.c", NULL)
{
    struct str line = str_head(input, str_find(input, '\n'));
    struct str interpreter = shebang_interpreter(input);
    CHECK_STR(interpreter, shebang_interpreter(line));
    CHECK(!interpreter.len || str_starts(input, STR("#!")));
    for (size_t i = 0; i < interpreter.len; i++)
        CHECK(!str_has(STR(" \t\n\0"), interpreter.ptr[i]));
}

static void seed_names(void)
{
    fuzz_seed(STR("\nTgid:\t1"));
    fuzz_seed(STR("\nTracerPid:\t1\\"));
}

static long own_status(const char *key)
{
    return proc_number(AT_FDCWD, "/proc/self/status", key, 10);
}

/* No name passes for a line of the process's status. */
FUZZ_PART(workload, 'n', name, "", seed_names)
{
    AUTO_FREE char *name = mem_cstr(input);
    char own[16];
    long process = own_status("Tgid"), tracer = own_status("TracerPid");
    CHECK(process > 0 && prctl(PR_GET_NAME, own) == 0 && prctl(PR_SET_NAME, name) == 0);
    CHECK_INT(own_status("Tgid"), process);
    CHECK_INT(own_status("TracerPid"), tracer);
    CHECK(prctl(PR_SET_NAME, own) == 0);
}
