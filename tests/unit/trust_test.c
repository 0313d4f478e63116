#include "base/file.h"
#include "net/trust.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <unistd.h>

#define CERTIFICATE "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----"

static const struct {
    const char *written, *kept;
} pieces[] = {
    {CERTIFICATE "\n", CERTIFICATE "\n"},
    {CERTIFICATE "\r\n", CERTIFICATE "\n"},
    {CERTIFICATE, CERTIFICATE "\n"},
    {"# a well-known root\n", ""},
    {"-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n", ""},
};

TEST(a_bundle_gives_its_certificates_and_nothing_else)
{
    CHECK(chdir(check_tmpdir()) == 0);
    for (int round = 0; round < 300; round++) {
        AUTO_CLOSE int file = open("bundle", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        AUTO_BUF struct buf expected = {0};
        AUTO_BUF struct buf pem = {0};
        buf_add(&expected, STR("before\n"));
        buf_add(&pem, STR("before\n"));
        for (size_t n = check_random_below(6); n; n--) {
            size_t which = check_random_below(ARRAY_LEN(pieces));
            CHECK(fd_write_all(file, str_from(pieces[which].written)));
            buf_add(&expected, str_from(pieces[which].kept));
        }
        struct err err;
        CHECK(trust_read(&(struct trust){.file = "bundle"}, &pem, &err));
        CHECK_STR(buf_str(&pem), buf_cstr(&expected));
    }
}
