/* c-ares reads from our reply the name that we read from the query. */
#include "net/dns.h"
#include "tests/fuzz/fuzz.h"

#include <ares.h>

static void seed_query(void)
{
    fuzz_seed(STR("\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x03Www\x04test\0\0\x01\0\x01"));
}

FUZZ(dns, "tests/unit/dns_test.c", seed_query)
{
    struct dns_query query;
    if (!dns_read_query(input, &query))
        return;
    uint8_t reply[DNS_REPLY_MAX];
    const struct in_addr address = {htonl(0xc6120001)};
    size_t len = dns_write_reply(&query, query.code, query.code ? NULL : &address, reply);
    CHECK(len <= DNS_REPLY_MAX && memcmp(reply, input.ptr, 2) == 0);
    CHECK(!dns_read_query((struct str){(char *)reply, len}, &(struct dns_query){0}));
    CHECK_INT(query.name[0] != '\0', query.code == DNS_OK);
    if (query.code != DNS_OK || query.type != DNS_TYPE_A)
        return;
    CHECK(str_consists_of(str_from(query.name), "-_."));

    ares_dns_record_t *record;
    CHECK_INT(ares_dns_parse(reply, len, 0, &record), ARES_SUCCESS);
    const ares_dns_rr_t *answer = ares_dns_record_rr_get(record, ARES_SECTION_ANSWER, 0);
    CHECK(str_eq_nocase(str_from(ares_dns_rr_get_name(answer)), str_from(query.name)));
    CHECK_INT(ares_dns_rr_get_addr(answer, ARES_RR_A_ADDR)->s_addr, address.s_addr);
    ares_dns_record_destroy(record);
}
