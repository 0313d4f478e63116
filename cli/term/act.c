#include "base/file.h"
#include "base/signals.h"
#include "cli/term/state.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_NOT_RUN = 127, ERRORS_MAX = 64 << 10 };

bool act_is_busy(const struct term *term)
{
    return term->action.answer.active || term->action.child;
}

void act_close(struct term *term)
{
    struct action *action = &term->action;
    loop_unwatch(&term->loop, &action->answer);
    api_close(&action->api);
    arena_free(&action->arena);
    if (action->child)
        fd_close(&action->child_errors);
    *action = (struct action){0};
}

/* Requests */

static void finish(struct term *term, const char *failure)
{
    if (failure) {
        term->review.deciding = false;
        term_say(term, STYLE_BAD, "✗ %s", failure);
    } else {
        term_say(term, STYLE_GOOD, "✓ %s", term->action.success);
    }
    act_close(term);
    feed_refresh(term);
}

static bool check_none_skipped(yyjson_val *reply, struct err *err)
{
    yyjson_val *skipped = yyjson_obj_get(reply, "skipped");
    return !yyjson_arr_size(skipped) ||
           fail(err, "approved %zu and skipped %zu: %s",
                yyjson_arr_size(yyjson_obj_get(reply, "approved")), yyjson_arr_size(skipped),
                json_get_text(yyjson_arr_get_first(skipped), "reason"));
}

static void on_answer(struct watch *watch, uint32_t events)
{
    (void)events;
    struct term *term = CONTAINER_OF(watch, struct term, action.answer);
    struct api *api = &term->action.api;
    struct err err;
    loop_unwatch(&term->loop, watch);
    finish(term, api_receive(api, &err) && check_none_skipped(api->reply, &err) ? NULL : err.text);
}

void act_request(struct term *term, const char *method, const char *path, struct json body,
                 const char *success)
{
    struct action *action = &term->action;
    struct err err;
    action->api = (struct api){.arena = &action->arena, .timeout_ms = API_FOREVER};
    action->success = arena_cstr(&action->arena, str_from(success));
    action->answer.ready = on_answer;
    if (!api_send(&action->api, method, path, body, &err))
        finish(term, err.text);
    else if (!loop_watch(&term->loop, &action->answer, api_socket(&action->api), EPOLLIN))
        on_answer(&action->answer, 0);
    else
        term_say(term, STYLE_FAINT, "Working…");
}

/* Commands */

/* Runs this executable: on our terminal, or apart from it if there is a file for its errors. */
static pid_t spawn(const char *const *argv, int errors)
{
    pid_t child = fork();
    if (child != 0)
        return child;
    signals_reset();
    if (errors < 0 || (process_detach(&errors, 1) && dup2(errors, STDERR_FILENO) >= 0))
        execv("/proc/self/exe", (char *const *)argv);
    _exit(EXIT_NOT_RUN);
}

void act_create(struct term *term, const char *name)
{
    struct action *action = &term->action;
    AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
    const char *flag = *name ? arena_printf(&action->arena, "--name=%s", name) : NULL;
    const char *const argv[] = {"ultari", "sandbox", "create", "--detach", flag, NULL};
    pid_t child = errors < 0 ? -1 : spawn(argv, errors);
    if (child < 0) {
        finish(term, arena_printf(&action->arena, "cannot create it: %s", strerror(errno)));
        return;
    }
    action->child = child;
    action->child_errors = fd_take(&errors);
    action->success = "Created the sandbox.";
    term_say(term, STYLE_FAINT, "Creating…");
}

void act_reap(struct term *term)
{
    struct action *action = &term->action;
    int status = 0;
    if (!action->child || waitpid(action->child, &status, WNOHANG) == 0)
        return;
    AUTO_BUF struct buf text = {0};
    if (lseek(action->child_errors, 0, SEEK_SET) < 0 ||
        !fd_read_all(action->child_errors, ERRORS_MAX, &text) || !text.len)
        buf_add(&text, STR("'ultari sandbox create' failed; run it to see why"));
    finish(term, status ? buf_cstr(&text) : NULL);
}

void act_shell(struct term *term, const char *name)
{
    const char *const argv[] = {"ultari", "sandbox", "exec", name,
                                "--",     "/bin/sh", "-c",   "exec \"${SHELL:-/bin/sh}\"",
                                NULL};
    term_pause(term);
    report("this shell is inside '%s'; exit it to go back", name);
    pid_t child = spawn(argv, -1);
    int status = 0;
    while (child > 0 && waitpid(child, &status, WUNTRACED) > 0 && WIFSTOPPED(status)) {
        term_suspend();
        kill(child, SIGCONT);
    }
    if (child < 0)
        term_say(term, STYLE_BAD, "Cannot start a shell: %s", strerror(errno));
    else if (WIFEXITED(status) && WEXITSTATUS(status))
        term_say(term, STYLE_WARN, "The shell ended with status %d.", WEXITSTATUS(status));
    term_resume(term);
}
