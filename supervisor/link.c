#include "supervisor/link.h"

#include "base/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void gateway_link_close(struct gateway_link *link)
{
    channel_free(link->channel);
    link->channel = NULL;
}

static void on_lost(void *owner)
{
    struct gateway_link *link = owner;
    gateway_link_close(link);
    link->listener->changed(link->listener_owner);
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct gateway_link *link = owner;
    if ((type & MSG_FAMILY_MASK) == MSG_FAMILY_QUEUE)
        return link->listener->message(link->listener_owner, type, w);
    if (type == MSG_LINK_STOP) {
        link->stop(link);
        return true;
    }
    if (type == MSG_LINK_BLOCK) {
        link->block(link);
        return true;
    }
    struct msg_configure pushed = {0};
    if (type != MSG_LINK_CONFIGURE || !wire_decode(w, msg_configure_layout, &pushed))
        return false;
    /* Each gateway counts from 1, and a late answer must not pass for one to the next gateway. */
    pushed.serial += link->serial_base;
    link->last_serial = pushed.serial;
    link->configure(link, &pushed);
    return true;
}

static void send_condition(const struct gateway_link *link)
{
    channel_send(link->channel, MSG_LINK_CONDITION, msg_condition_layout,
                 &(struct msg_condition){link->reason.text, link->message.text});
}

static bool on_greeting(struct control_taker *taker, struct channel *client, struct wire *w)
{
    (void)w;
    static const struct channel_handler handler = {on_message, on_lost};
    struct gateway_link *link = CONTAINER_OF(taker, struct gateway_link, taker);
    gateway_link_close(link);
    link->channel = client;
    link->serial_base = link->last_serial;
    channel_hand_over(client, &handler, link);
    channel_send(client, MSG_LINK_HELLO, msg_hello_layout, &link->hello);
    if (link->reason.text[0])
        send_condition(link);
    link->listener->changed(link->listener_owner);
    return true;
}

static void on_removal(struct watch *watch, uint32_t events)
{
    (void)events;
    struct gateway_link *link = CONTAINER_OF(watch, struct gateway_link, removals);
    struct signalfd_siginfo info;
    struct stat socket;
    if (!signals_next(watch->fd, &info) || fstatat(link->folder, SANDBOX_SOCKET, &socket, 0) == 0 ||
        errno != ENOENT)
        return;
    link->cut_off = true;
    link->stop(link);
}

/* Not inotify, of which a user has too few for one a sandbox. */
static bool watch_folder(struct gateway_link *link, struct loop *loop, int folder, struct err *err)
{
    sigset_t io = signals_only(SIGIO);
    link->folder = folder;
    link->removals.ready = on_removal;
    if (!signals_watch(loop, &link->removals, &io, err))
        return false;
    (void)fcntl(folder, F_NOTIFY, DN_DELETE | DN_MULTISHOT); /* a kernel may be without it */
    return true;
}

bool gateway_link_open(struct gateway_link *link, struct control *control, const char *token,
                       int folder, struct err *err)
{
    link->hello.version = LINK_VERSION;
    link->hello.token = token;
    link->hello.pid = (uint32_t)getpid();
    link->hello.process = (int)syscall(SYS_pidfd_open, getpid(), 0);
    link->taker = (struct control_taker){.type = MSG_LINK_GREET, .take = on_greeting};
    control_offer(control, &link->taker);
    if (link->hello.process < 0)
        return fail_errno(err, "cannot open the supervisor's own process");
    return watch_folder(link, control->acceptor.loop, folder, err);
}

void gateway_link_report(struct gateway_link *link, struct msg_state state)
{
    link->hello.state = state;
    if (link->channel)
        channel_send(link->channel, MSG_LINK_STATE, msg_state_layout, &state);
}

void gateway_link_condition(struct gateway_link *link, const char *reason, const char *message)
{
    err_set(&link->reason, "%s", reason);
    err_set(&link->message, "%s", message);
    if (link->channel)
        send_condition(link);
}

void gateway_link_answer(struct gateway_link *link, const struct msg_configured *answer)
{
    struct msg_configured own = *answer;
    own.serial -= link->serial_base;
    if (link->channel && answer->serial > link->serial_base)
        channel_send(link->channel, MSG_LINK_CONFIGURED, msg_configured_layout, &own);
}
