#include "net/resolver.h"

#include "base/file.h"
#include "net/hosts.h"

#include <ares.h>
#include <ifaddrs.h>
#include <sys/stat.h>

enum { HOSTS_FILE_MAX = 64 * 1024 * 1024, OWN_ADDRESSES_FRESH_MS = 1000, NAME_SIZE = 254 };

/* c-ares keeps an answer with no records for the whole of its cache's limit. */
enum { CACHE_MAX_S = 10 };

/* Tells one state of a file from the next; all zero if it is missing. */
struct version {
    uint64_t device, inode, size, seconds, nanoseconds;
};

struct lookup {
    struct resolver *resolver;
    struct list_link link;
    struct task deliver;
    lookup_done *done; /* NULL once cancelled */
    void *owner;
    bool asked; /* c-ares holds it, and cannot drop one query */
    const char *error;
    size_t count;
    struct address addresses[RESOLVER_MAX_ADDRESSES];
    char name[NAME_SIZE];
};

struct name_server_socket {
    struct resolver *resolver;
    struct list_link link;
    struct watch watch;
};

struct resolver {
    struct loop *loop;
    const char *hosts_path, *conf_path;
    struct version hosts_version, conf_version;
    struct hosts hosts;
    ares_channel_t *channel;
    bool missed; /* its cache may say that some name has no address */
    struct timer retry;
    struct list lookups, sockets;
    struct ifaddrs *interfaces;
    uint64_t interfaces_listed_at;
};

static bool has_changed(const char *path, struct version *known)
{
    struct stat st;
    struct version now = {0};
    if (stat(path, &st) == 0)
        now = (struct version){st.st_dev, st.st_ino, (uint64_t)st.st_size,
                               (uint64_t)st.st_ctim.tv_sec, (uint64_t)st.st_ctim.tv_nsec};
    bool changed = memcmp(&now, known, sizeof now) != 0;
    *known = now;
    return changed;
}

/* c-ares on the loop */

static void time_next_retry(struct resolver *resolver)
{
    struct timeval wait;
    if (ares_timeout(resolver->channel, NULL, &wait))
        timer_start(resolver->loop, &resolver->retry,
                    (uint64_t)(wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1));
    else
        timer_stop(resolver->loop, &resolver->retry);
}

static void retry(struct timer *timer)
{
    struct resolver *resolver = CONTAINER_OF(timer, struct resolver, retry);
    ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    time_next_retry(resolver);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
    struct resolver *resolver = CONTAINER_OF(watch, struct name_server_socket, watch)->resolver;
    ares_process_fd(resolver->channel, events & ~(uint32_t)EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
    time_next_retry(resolver);
}

static struct name_server_socket *socket_for(struct resolver *resolver, int fd)
{
    LIST_EACH(known, &resolver->sockets, struct name_server_socket, link)
        if (known->watch.fd == fd)
            return known;
    struct name_server_socket *socket = NEW(struct name_server_socket);
    *socket = (struct name_server_socket){resolver, .watch = {.ready = socket_ready, .fd = fd}};
    list_append(&resolver->sockets, &socket->link);
    return socket;
}

/* A socket that cannot be watched times out. */
static void socket_changed(void *argument, ares_socket_t fd, int readable, int writable)
{
    struct resolver *resolver = argument;
    struct name_server_socket *socket = socket_for(resolver, fd);
    uint32_t events = (readable ? EPOLLIN : 0U) | (writable ? EPOLLOUT : 0U);
    if (events && loop_watch(resolver->loop, &socket->watch, fd, events))
        return;
    loop_unwatch(resolver->loop, &socket->watch);
    list_remove(&resolver->sockets, &socket->link);
    free(socket);
}

static void close_channel(struct resolver *resolver)
{
    if (resolver->channel)
        ares_destroy(resolver->channel);
    resolver->channel = NULL;
    resolver->missed = false;
    timer_stop(resolver->loop, &resolver->retry);
}

static void open_channel(struct resolver *resolver)
{
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_EDNS,
        .lookups = (char[]){"b"},
        .resolvconf_path = (char *)resolver->conf_path,
        .sock_state_cb = socket_changed,
        .sock_state_cb_data = resolver,
        .qcache_max_ttl = CACHE_MAX_S,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_LOOKUPS | ARES_OPT_RESOLVCONF | ARES_OPT_SOCK_STATE_CB |
                ARES_OPT_QUERY_CACHE;
    if (ares_init_options(&resolver->channel, &options, given) != ARES_SUCCESS)
        resolver->channel = NULL;
}

/* Lookups */

static void free_lookup(struct lookup *lookup)
{
    task_cancel(lookup->resolver->loop, &lookup->deliver);
    list_remove(&lookup->resolver->lookups, &lookup->link);
    free(lookup);
}

static void deliver(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, deliver);
    list_remove(&lookup->resolver->lookups, &lookup->link);
    lookup->done(lookup->owner, lookup->addresses, lookup->count,
                 lookup->count > 0 ? NULL : lookup->error);
    free(lookup);
}

static void conclude(struct lookup *lookup, const char *error)
{
    lookup->asked = false;
    lookup->error = error;
    if (lookup->done)
        task_defer(lookup->resolver->loop, &lookup->deliver);
    else
        free_lookup(lookup);
}

static const char *describe(int status, const char *name)
{
    if (status == ARES_ETIMEOUT || status == ARES_ECONNREFUSED)
        return "no name server answered; check the host's network and its " RESOLVER_CONF;
    if (status != ARES_SUCCESS && status != ARES_ENOTFOUND && status != ARES_ENODATA)
        return ares_strerror(status);
    return strchr(name, '.') ? "no such host"
                             : "no such host; search domains do not apply, so use the full name";
}

static void answered(void *argument, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct lookup *lookup = argument;
    if (status == ARES_EDESTRUCTION) {
        ares_freeaddrinfo(answer);
        return; /* to be asked again, or freed */
    }
    uint16_t port;
    for (struct ares_addrinfo_node *node = answer ? answer->nodes : NULL;
         node && lookup->count < RESOLVER_MAX_ADDRESSES; node = node->ai_next)
        if (address_from_socket(node->ai_addr, node->ai_addrlen, &lookup->addresses[lookup->count],
                                &port))
            lookup->count++;
    ares_freeaddrinfo(answer);
    lookup->resolver->missed |= lookup->count == 0;
    conclude(lookup, describe(status, lookup->name));
}

static void ask(struct lookup *lookup)
{
    /* Sorting would probe a route to each address, before any has been checked. */
    static const struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT,
                                                     .ai_family = AF_UNSPEC};
    struct resolver *resolver = lookup->resolver;
    if (!resolver->channel || !lookup->done) {
        conclude(lookup, "cannot set up DNS; check the host's " RESOLVER_CONF);
        return;
    }
    lookup->asked = true;
    ares_getaddrinfo(resolver->channel, lookup->name, NULL, &hints, answered, lookup);
    time_next_retry(resolver);
}

/* Questions that the old name servers have not answered go to the new. A fresh channel is also the
 * way to forget a miss, so that a name works as soon as it exists. */
static void follow_conf(struct resolver *resolver)
{
    bool forget = resolver->missed && ares_queue_active_queries(resolver->channel) == 0;
    if (!has_changed(resolver->conf_path, &resolver->conf_version) && resolver->channel && !forget)
        return;
    close_channel(resolver);
    open_channel(resolver);
    LIST_EACH(lookup, &resolver->lookups, struct lookup, link)
        if (lookup->asked)
            ask(lookup);
}

static void follow_hosts(struct resolver *resolver)
{
    if (!has_changed(resolver->hosts_path, &resolver->hosts_version))
        return;
    AUTO_BUF struct buf text = {0};
    struct err ignored;
    if (!file_read(resolver->hosts_path, HOSTS_FILE_MAX, &text, &ignored)) {
        text.len = 0;
        resolver->hosts_version = (struct version){.inode = UINT64_MAX}; /* try again next time */
    }
    hosts_parse(&resolver->hosts, buf_str(&text));
}

static bool find_in_hosts(struct lookup *lookup)
{
    follow_hosts(lookup->resolver);
    const struct address *found;
    lookup->count = hosts_find(&lookup->resolver->hosts, str_from(lookup->name), &found);
    for (size_t i = 0; i < lookup->count; i++)
        lookup->addresses[i] = found[i];
    return lookup->count > 0;
}

/* c-ares would read a backslash as an escape, and ask for another name. */
static bool set_name(struct lookup *lookup, struct str name)
{
    if (str_ends(name, STR(".")))
        name.len--;
    if (name.len == 0 || name.len >= NAME_SIZE)
        return false;
    for (size_t i = 0; i < name.len; i++) {
        if (!ascii_is_alnum(name.ptr[i]) && !str_has(STR(".-_"), name.ptr[i]))
            return false;
        lookup->name[i] = ascii_lower(name.ptr[i]);
    }
    return true;
}

struct lookup *resolver_lookup(struct resolver *resolver, struct str name, lookup_done *done,
                               void *owner)
{
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){resolver, .deliver.run = deliver, .done = done, .owner = owner};
    list_append(&resolver->lookups, &lookup->link);
    if (address_parse(name, &lookup->addresses[0])) {
        lookup->count = 1;
        conclude(lookup, NULL);
    } else if (!set_name(lookup, name)) {
        conclude(lookup, "not a valid host name");
    } else if (find_in_hosts(lookup)) {
        conclude(lookup, NULL);
    } else {
        follow_conf(resolver);
        ask(lookup);
    }
    return lookup; // NOLINT(clang-analyzer-unix.Malloc): only a cancelled lookup is freed early
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup && lookup->asked)
        lookup->done = NULL;
    else if (lookup)
        free_lookup(lookup);
}

struct resolver *resolver_new(struct loop *loop, const char *hosts_path, const char *conf_path)
{
    struct resolver *resolver = NEW(struct resolver);
    *resolver = (struct resolver){loop, hosts_path, conf_path, .retry.fire = retry};
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    close_channel(resolver);
    LIST_EACH(lookup, &resolver->lookups, struct lookup, link)
        free_lookup(lookup);
    hosts_free(&resolver->hosts);
    freeifaddrs(resolver->interfaces);
    free(resolver);
}

bool resolver_is_own_address(struct resolver *resolver, const struct address *address)
{
    uint64_t now = clock_monotonic_ms();
    if (!resolver->interfaces || now - resolver->interfaces_listed_at >= OWN_ADDRESSES_FRESH_MS) {
        freeifaddrs(resolver->interfaces);
        resolver->interfaces_listed_at = now;
        if (getifaddrs(&resolver->interfaces) < 0) {
            resolver->interfaces = NULL;
            return true;
        }
    }
    for (const struct ifaddrs *each = resolver->interfaces; each; each = each->ifa_next) {
        if (!each->ifa_addr)
            continue;
        size_t size = each->ifa_addr->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                                            : sizeof(struct sockaddr_in);
        struct address own;
        uint16_t port;
        if (address_from_socket(each->ifa_addr, size, &own, &port) && address_eq(&own, address))
            return true;
    }
    return false;
}
