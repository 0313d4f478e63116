#include "cli/commands.h"

#include "base/signals.h"
#include "cli/term/state.h"
#include "cli/term/tty.h"

#include <errno.h>
#include <unistd.h>

enum { FRAME_MS = 25, ESCAPE_MS = 40, READ_SIZE = 4096, EXIT_SIGNALED = 128 };

static int ending_signal;

/* Frames */

static void on_frame(struct timer *timer)
{
    struct term *term = CONTAINER_OF(timer, struct term, frame);
    if (!tty_is_taken())
        return;
    draw_frame(term);
    if (!screen_flush(&term->screen)) {
        err_set_errno(term->err, "cannot write to the terminal");
        loop_stop(&term->loop);
    }
    term->next_frame = term->loop.now + FRAME_MS;
}

void term_redraw(struct term *term)
{
    uint64_t now = term->loop.now;
    timer_start(&term->loop, &term->frame, size_max(term->next_frame, now) - now);
}

/* What was on the screen no longer counts as seen. */
static void start_afresh(struct term *term)
{
    size_t width, height;
    tty_size(&width, &height);
    screen_reset(&term->screen, width, height);
    term->review.shown = (struct term_id){0};
    if (term->prompt.question == ASK_APPROVE_ALL)
        prompt_close(term);
    term_redraw(term);
}

/* Keys */

static void on_escape(struct timer *timer)
{
    struct term *term = CONTAINER_OF(timer, struct term, escape);
    if (str_eq(buf_str(&term->typed), STR("\033")))
        input_key(term, &(struct key){.code = KEY_ESCAPE, .bytes = STR("\033"), .alone = true});
    term->typed.len = 0;
    term_redraw(term);
}

static void on_keys(struct watch *watch, uint32_t events)
{
    struct term *term = CONTAINER_OF(watch, struct term, keys);
    struct buf *typed = &term->typed;
    ssize_t got = read(STDIN_FILENO, buf_reserve(typed, READ_SIZE), READ_SIZE);
    if ((events & (EPOLLHUP | EPOLLERR)) || (got < 0 && errno != EAGAIN)) {
        ending_signal = SIGHUP;
        loop_stop(&term->loop);
    }
    if (got <= 0)
        return;
    typed->len += (size_t)got;
    *term->notice.text = '\0';
    struct str rest = buf_str(typed);
    for (struct key key; key_next(&rest, &key);) {
        key.pasted = term->pasting;
        key.alone = !key.pasted && key.bytes.len == typed->len;
        if (key.code == KEY_PASTE_BEGIN || key.code == KEY_PASTE_END)
            term->pasting = key.code == KEY_PASTE_BEGIN;
        else
            input_key(term, &key);
    }
    buf_consume(typed, typed->len - rest.len);
    timer_stop(&term->loop, &term->escape);
    if (typed->len && !term->pasting)
        timer_start(&term->loop, &term->escape, ESCAPE_MS);
    review_hold_off(term);
    term_redraw(term);
}

/* Having the terminal */

void term_pause(struct term *term)
{
    loop_unwatch(&term->loop, &term->keys);
    tty_release();
}

void term_resume(struct term *term)
{
    if (!tty_in_foreground()) {
        loop_unwatch(&term->loop, &term->keys);
        (void)raise(SIGTTOU); /* `fg` brings another SIGCONT */
        return;
    }
    if (!tty_take(term->err) || !(loop_watch(&term->loop, &term->keys, STDIN_FILENO, EPOLLIN) ||
                                  fail_errno(term->err, "cannot watch the terminal")))
        loop_stop(&term->loop);
    term->pasting = false;
    start_afresh(term);
}

void term_suspend(void)
{
    sigset_t stop = signals_only(SIGTSTP);
    (void)raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    struct term *term = CONTAINER_OF(watch, struct term, signals);
    struct signalfd_siginfo info;
    if (!signals_next(watch->fd, &info))
        return;
    switch (info.ssi_signo) {
    case SIGWINCH:
        start_afresh(term);
        break;
    case SIGCHLD:
        act_reap(term);
        break;
    case SIGTSTP:
        term_pause(term);
        term_suspend();
        (void)raise(SIGCONT); /* with no shell above us, we never stopped */
        break;
    case SIGCONT:
        term_resume(term);
        break;
    default:
        ending_signal = (int)info.ssi_signo;
        loop_stop(&term->loop);
    }
}

static bool watch_signals(struct term *term, struct err *err)
{
    static const int watched[] = {SIGWINCH, SIGCHLD, SIGTSTP, SIGCONT, SIGINT, SIGTERM,
                                  SIGHUP,   SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_LEN(watched); i++)
        sigaddset(&set, watched[i]);
    (void)signal(SIGCHLD, SIG_DFL);
    return signals_watch(&term->loop, &term->signals, &set, err);
}

/* The command */

static bool read_theme(const struct args *args, enum theme *theme, struct err *err)
{
    const char *name = args_value(args, "theme");
    if (!name)
        name = getenv("OPENSHELL_THEME");
    int choice = name && *name ? str_choice(THEME_CHOICES, str_from(name)) : THEME_AUTO;
    if (choice < 0)
        return fail(err, "OPENSHELL_THEME is '%.40s'; set it to auto, dark or light", name);
    bool plain = str_from(getenv("NO_COLOR")).len && !args_has(args, "theme");
    *theme = plain ? THEME_NO_COLOR : (enum theme)choice;
    return true;
}

static void close_term(struct term *term)
{
    tty_release();
    act_close(term);
    prompt_close(term);
    log_close(term);
    feed_close(term);
    screen_free(&term->screen);
    buf_free(&term->typed);
    loop_close(&term->loop, &term->signals);
    loop_free(&term->loop);
}

static int run(struct args *args, struct err *err)
{
    struct term *term = ARENA_NEW(&args->arena, struct term);
    if (!read_theme(args, &term->screen.theme, err) || !tty_check(err))
        return EXIT_USAGE;
    if (!loop_init(&term->loop, err))
        return EXIT_FAILURE;
    term->err = err;
    term->frame.fire = on_frame;
    term->escape.fire = on_escape;
    term->keys.ready = on_keys;
    term->signals.ready = on_signal;
    if (feed_connect(term, true, err) && watch_signals(term, err)) {
        (void)raise(SIGCONT); /* takes the terminal, or waits for the foreground */
        loop_run(&term->loop);
    }
    close_term(term);
    if (ending_signal)
        return EXIT_SIGNALED + ending_signal;
    return *err->text ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_term = {
    .name = "term",
    .summary = "Watch sandboxes and decide their proposals, full screen",
    .flags =
        (const struct flag[]){
            {.name = "theme",
             .value = "THEME",
             .choices = THEME_CHOICES,
             .help = "Colours: the terminal's own (auto), or for a dark or light background"},
            {0},
        },
    .example = "term --theme light",
    .run = run,
};
