#include "base/file.h"
#include "net/resolver.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"

#include <fcntl.h>
#include <stdio.h>

static char hosts_path[4096], conf_path[4096];

/* Answers "known.test" with one IPv4 address, and any other name with NXDOMAIN. */
struct name_server {
    struct watch watch;
    uint8_t last_byte; /* of the address; 0 to stay silent */
    bool empty;        /* the name exists, but has no address yet */
    uint16_t port;
    unsigned questions, others;
};

static void answer(struct watch *watch, uint32_t events)
{
    (void)events;
    struct name_server *server = CONTAINER_OF(watch, struct name_server, watch);
    char packet[1024] = {0};
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    CHECK(recvfrom(watch->fd, packet, 512, 0, (struct sockaddr *)&peer, &size) > 12);
    size_t len = 12 + strlen(packet + 12) + 5;
    bool known = strcmp(packet + 12, "\5known\4test") == 0,
         wants_v4 = packet[len - 3] == 1 && !server->empty;
    server->questions++;
    server->others += !known && strcmp(packet + 12, "\5known") != 0;
    if (!server->last_byte)
        return;

    const uint8_t head[] = {0x81, known ? 0x80 : 0x83, 0, 1, 0, known && wants_v4, 0, 0, 0, 0};
    const uint8_t record[] = {0xc0, 12, 0, 1, 0,   1, 0, 0,
                              0,    60, 0, 4, 192, 0, 2, server->last_byte};
    memcpy(packet + 2, head, sizeof head);
    memcpy(packet + len, record, sizeof record);
    len += known && wants_v4 ? sizeof record : 0;
    CHECK(sendto(watch->fd, packet, len, 0, (struct sockaddr *)&peer, size) == (ssize_t)len);
}

static void replace_file(const char *path, const char *text)
{
    char fresh[4200];
    CHECK(snprintf(fresh, sizeof fresh, "%s.new", path) > 0);
    AUTO_CLOSE int fd = open(fresh, O_WRONLY | O_CREAT | O_EXCL, 0600);
    CHECK(fd_write_all(fd, str_from(text)) && rename(fresh, path) == 0);
}

static void use_name_server(struct name_server *server)
{
    server->watch.ready = answer;
    int fd = test_bind(SOCK_DGRAM, "127.0.0.1", &server->port);
    CHECK(loop_watch(test_loop(), &server->watch, fd, EPOLLIN));
    char text[128];
    CHECK(snprintf(text, sizeof text, "search test\nnameserver 127.0.0.1:%u\n", server->port) > 0);
    replace_file(conf_path, text);
}

static struct resolver *new_resolver(struct name_server *server)
{
    CHECK(snprintf(hosts_path, sizeof hosts_path, "%s/hosts", check_tmpdir()) > 0);
    CHECK(snprintf(conf_path, sizeof conf_path, "%s/resolv.conf", check_tmpdir()) > 0);
    use_name_server(server);
    return resolver_new(test_loop(), hosts_path, conf_path);
}

static void describe(void *owner, const struct address *addresses, size_t count, const char *error)
{
    char text[ADDRESS_TEXT_SIZE];
    buf_add(owner, str_from(error));
    for (size_t i = 0; i < count; i++)
        buf_printf(owner, "%s%s", i ? " " : "", address_format(&addresses[i], text));
}

static struct str resolve(struct resolver *resolver, const char *name)
{
    static struct buf result;
    result.len = 0;
    resolver_lookup(resolver, str_from(name), describe, &result);
    CHECK_INT(result.len, 0);
    RUN_UNTIL(result.len > 0);
    return buf_str(&result);
}

TEST(the_hosts_file_comes_first_and_is_followed)
{
    struct name_server server = {.last_byte = 1};
    struct resolver *resolver = new_resolver(&server);
    replace_file(hosts_path, "\xef\xbb\xbf"
                             "10.0.0.1\tKnown.Test both # hidden\r\n"
                             "junk line\n  fd00::2 both\n10.0.0.1 both");
    CHECK_STR(resolve(resolver, "KNOWN.test."), "10.0.0.1");
    CHECK_STR(resolve(resolver, "both"), "10.0.0.1 fd00::2");
    CHECK_STR(resolve(resolver, "::ffff:10.1.2.3"), "10.1.2.3");
    CHECK_INT(server.questions, 0);
    CHECK_CONTAINS(resolve(resolver, "hidden"), "no such host");
    replace_file(hosts_path, "");
    CHECK_STR(resolve(resolver, "known.test"), "192.0.2.1");
    resolver_free(resolver);
}

TEST(asks_for_exactly_the_name_given)
{
    struct name_server server = {.last_byte = 1};
    struct resolver *resolver = new_resolver(&server);
    CHECK_CONTAINS(resolve(resolver, "known"), "use the full name");
    CHECK_CONTAINS(resolve(resolver, "kn\\111wn.test"), "not a valid host name");
    CHECK_CONTAINS(resolve(resolver, ""), "not a valid host name");
    CHECK(server.questions > 0 && server.others == 0);
    resolver_free(resolver);
}

TEST(remembers_an_address_but_not_a_miss)
{
    struct name_server server = {.last_byte = 1, .empty = true};
    struct resolver *resolver = new_resolver(&server);
    CHECK_STR(resolve(resolver, "known.test"), "no such host");
    server.empty = false;
    CHECK_STR(resolve(resolver, "known.test"), "192.0.2.1");
    server.last_byte = 2;
    CHECK_STR(resolve(resolver, "known.test"), "192.0.2.1");
    resolver_free(resolver);
}

TEST(waiting_lookups_move_to_a_new_name_server)
{
    struct name_server silent = {0}, fresh = {.last_byte = 2};
    struct resolver *resolver = new_resolver(&silent);
    AUTO_BUF struct buf waiting = {0};
    AUTO_BUF struct buf cancelled = {0};
    resolver_lookup(resolver, STR("known.test"), describe, &waiting);
    lookup_cancel(resolver_lookup(resolver, STR("known.test"), describe, &cancelled));
    RUN_UNTIL(silent.questions > 0);

    use_name_server(&fresh);
    CHECK_STR(resolve(resolver, "known.test"), "192.0.2.2");
    RUN_UNTIL(waiting.len > 0);
    CHECK_STR(buf_str(&waiting), "192.0.2.2");

    lookup_cancel(resolver_lookup(resolver, STR("known.test"), describe, &cancelled));
    lookup_cancel(resolver_lookup(resolver, STR("other.test"), describe, &cancelled));
    CHECK_CONTAINS(resolve(resolver, "other.test"), "no such host");
    resolver_lookup(resolver, STR("last.test"), describe, &cancelled);
    resolver_free(resolver);
    loop_step(test_loop(), 0);
    CHECK_INT(cancelled.len, 0);
}

TEST(knows_the_hosts_own_addresses)
{
    struct resolver *resolver = resolver_new(test_loop(), "", "");
    struct address own = test_address("127.0.0.1"), other = test_address("2001:db8::77");
    CHECK(resolver_is_own_address(resolver, &own));
    CHECK(!resolver_is_own_address(resolver, &other));
    resolver_free(resolver);
}
