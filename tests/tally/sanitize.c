/* Copies all that a sanitizer says into the tally, and gives it the room that it needs to run. */
#include "base/filter.h"
#include "base/str.h"
#include "tests/tally/tally.h"

#include <linux/seccomp.h>
#include <locale.h>
#include <sanitizer/asan_interface.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <wchar.h>

/* dist/instrumented.sh knows this layout. */
static struct reports {
    atomic_uint_fast64_t len;
    char text[(1 << 20) - sizeof(uint64_t)];
} * reports;

__attribute__((constructor)) static void map_reports(void)
{
    reports = tally_map(NULL, sizeof *reports);
}

void __sanitizer_on_print(const char *text)
{
    size_t len = strlen(text), at = reports ? atomic_fetch_add(&reports->len, len) : SIZE_MAX;
    if (at < sizeof reports->text)
        memcpy(reports->text + at, text, size_min(len, sizeof reports->text - at));
}

/* The search for leaks needs ptrace, which confined processes lack. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=16";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

__typeof__(setrlimit) __real_setrlimit;
__typeof__(clone) __real_clone;
__typeof__(filter_compile) __real_filter_compile;
__typeof__(wcwidth) __real_wcwidth;

/* As in musl, so that the clock which the tests move is the only one. */
time_t __wrap_time(time_t *out)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}

/* musl knows each character's width in any locale. The process as a whole must stay in "C", or
 * libarchive would convert names. */
int __wrap_wcwidth(wchar_t code)
{
    static locale_t unicode;
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(unicode);
    int width = __real_wcwidth(code);
    uselocale(before);
    return width;
}

/* The shadow memory alone is terabytes of addresses. */
int __wrap_setrlimit(int resource, const struct rlimit *limit)
{
    bool is_ours = resource == RLIMIT_AS && limit->rlim_max != RLIM_INFINITY;
    return is_ours ? 0 : __real_setrlimit((unsigned)resource, limit);
}

bool __wrap_filter_compile(struct filter *filter, uint32_t last_call)
{
    /* What glibc and the sanitizers call, and musl does not. */
    static const uint32_t calls[] = {SYS_rseq,        SYS_set_robust_list, SYS_sched_getaffinity,
                                     SYS_sigaltstack, SYS_prlimit64,       SYS_madvise,
                                     SYS_getpid,      SYS_gettid,          SYS_futex,
                                     SYS_bind};
    for (size_t i = 0; filter->allow_list && i < ARRAY_LEN(calls); i++) {
        filter_add(filter, &(struct filter_rule){.call = calls[i], .action = SECCOMP_RET_ALLOW}, 1);
        last_call = calls[i] > last_call ? calls[i] : last_call;
    }
    return __real_filter_compile(filter, last_call);
}

/* ASan loses its way on a static stack, so the child borrows from the parent's, which waits. */
int __wrap_clone(int (*body)(void *), void *stack, int flags, void *argument)
{
    alignas(max_align_t) char borrowed[256 << 10];
    void *top = flags & CLONE_VFORK ? borrowed + sizeof borrowed : stack;
    int child = __real_clone(body, top, flags, argument);
    ASAN_UNPOISON_MEMORY_REGION(borrowed, sizeof borrowed);
    return child;
}
