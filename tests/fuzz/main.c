/* fuzz --list | fuzz TARGET --seeds FOLDER | fuzz TARGET [--cpu=SECONDS] [libFuzzer's flags] */
#include "tests/fuzz/fuzz.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static struct fuzz_target *targets;
static const struct fuzz_target *chosen[UINT8_MAX + 1]; /* by letter */

void fuzz_register(struct fuzz_target *target)
{
    target->next = targets;
    targets = target;
}

void check_fail(const char *file, int line, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    printf("%s:%d: %s\n", file, line, buf_cstr(&text));
    fflush(stdout);
    abort();
}

bool trickle_more(struct trickle *trickle)
{
    struct str piece = str_head(trickle->unsent, trickle->step);
    if (!piece.len)
        return false;
    char *block = mem_alloc(trickle->in.len + piece.len, 1);
    if (trickle->in.len)
        memcpy(block, trickle->in.ptr, trickle->in.len);
    memcpy(block + trickle->in.len, piece.ptr, piece.len);
    free(trickle->block);
    trickle->block = block;
    trickle->in = (struct str){block, trickle->in.len + piece.len};
    trickle->unsent = str_skip(trickle->unsent, piece.len);
    return true;
}

void trickle_free(struct trickle *trickle)
{
    free(trickle->block);
}

/* libFuzzer's own limit is by the clock, and so buys little on a busy machine. It takes SIGUSR1 as
 * a request to end, and passes over an argument that has two dashes. */
static void end_after_cpu_time(const char *argument)
{
    struct str seconds = str_from(argument);
    uint64_t count = 0;
    if (!str_consume(&seconds, STR("--cpu=")))
        return;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    timer_t timer = NULL;
    CHECK(str_to_u64(seconds, INT32_MAX, &count));
    struct itimerspec limit = {.it_value.tv_sec = (time_t)count};
    CHECK(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &limit, NULL) == 0);
}

static const struct fuzz_target *find(const struct fuzz_target *from, const char *name)
{
    while (from && strcmp(from->name, name) != 0)
        from = from->next;
    return from;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    char **args = *argv;
    const char *name = *argc > 1 ? args[1] : "";
    if (strcmp(name, "--list") == 0) {
        for (const struct fuzz_target *target = targets; target; target = target->next)
            if (!find(target->next, target->name))
                puts(target->name);
        exit(EXIT_SUCCESS);
    }
    if (!find(targets, name)) {
        fprintf(stderr, "there is no fuzz target '%s'; --list names them\n", name);
        exit(2);
    }
    bool seeds = *argc == 4 && strcmp(args[2], "--seeds") == 0;
    for (const struct fuzz_target *part = targets; (part = find(part, name)); part = part->next) {
        CHECK(!chosen[(uint8_t)part->letter]);
        chosen[(uint8_t)part->letter] = part;
        if (seeds)
            fuzz_write_seeds(part, args[3]);
        else if (part->prepare)
            part->prepare();
    }
    if (seeds)
        exit(EXIT_SUCCESS);
    for (int i = 2; i < *argc; i++)
        end_after_cpu_time(args[i]);
    args[1] = args[0];
    ++*argv;
    --*argc;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str input = {(const char *)data, size};
    if (chosen[0])
        chosen[0]->run(input);
    else if (size && chosen[data[0]])
        chosen[data[0]]->run((struct str){input.ptr + 1, size - 1});
    return 0;
}
