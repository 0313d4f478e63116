#include "policy/risk_notes.h"

enum { FIRST_EPHEMERAL_PORT = 49153, NOTES_OF_A_NAME_MAX = 16 };

struct notebook {
    struct arena *arena;
    struct risk_note *notes;
    size_t count;
};

/* Past the limit, one more of the same name tells the reviewer nothing. */
PRINTF(3, 4) static void note(struct notebook *book, const char *name, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    size_t alike = 0;
    for (size_t i = 0; i < book->count; i++) {
        if (strcmp(book->notes[i].text, buf_cstr(&text)) == 0)
            return;
        alike += strcmp(book->notes[i].name, name) == 0;
    }
    if (alike < NOTES_OF_A_NAME_MAX)
        *ARENA_PUSH(book->arena, book->notes, book->count) =
            (struct risk_note){name, arena_cstr(book->arena, buf_str(&text))};
}

static bool touches(const struct address_range *range, enum address_class least,
                    enum address_class most)
{
    const struct address_range *special;
    for (size_t i = 0; (special = address_special_range(i)); i++) {
        enum address_class class = address_plain_class(&special->first);
        if (class >= least && class <= most && address_ranges_overlap(range, special))
            return true;
    }
    return false;
}

bool range_is_link_local(const struct address_range *range)
{
    enum address_class class = address_classify(&range->first);
    return class == ADDRESS_METADATA || class == ADDRESS_LINK_LOCAL ||
           touches(range, ADDRESS_LINK_LOCAL, ADDRESS_LINK_LOCAL);
}

static bool is_internal(struct str text)
{
    struct address_range range;
    return address_range_parse(text, &range) &&
           (address_classify(&range.first) != ADDRESS_PUBLIC ||
            touches(&range, ADDRESS_PRIVATE, ADDRESS_METADATA));
}

static void note_port(struct notebook *book, uint32_t port)
{
    static const struct {
        uint16_t port;
        const char *service;
    } services[] = {
        {5432, "PostgreSQL"},    {3306, "MySQL"},      {6379, "Redis"}, {27017, "MongoDB"},
        {9200, "Elasticsearch"}, {11211, "Memcached"}, {5672, "AMQP"},
    };
    if (port >= FIRST_EPHEMERAL_PORT)
        note(book, "ephemeral_port",
             "Port %u is in the ephemeral range, where services seldom stay.", port);
    for (size_t i = 0; i < ARRAY_LEN(services); i++)
        if (services[i].port == port)
            note(book, "service_port", "Port %u is usually %s.", port, services[i].service);
}

static void note_endpoint(struct notebook *book, const struct policy_endpoint *e)
{
    struct str host = e->host.text;
    if (is_internal(host))
        note(book, "internal_address", "Host %s is an internal address.", host.ptr);
    if (str_has(host, '*'))
        note(book, "wildcard_host",
             "Host %s is a wildcard, so it covers names that nobody has reviewed.", host.ptr);
    FOR_EACH(entry, e->allowed_ips)
        if (is_internal(entry->text))
            note(book, "internal_allowed_ips", "allowed_ips has internal addresses: %s.",
                 entry->text.ptr);
    if (!host.len)
        note(book, "hostless_allowed_ips",
             "An endpoint has allowed_ips and no host, so any name matches it.");
    FOR_EACH(port, e->ports)
        note_port(book, *port);
    if (e->allow_uninspected_credentials)
        note(book, "uninspected_credentials",
             "allow_uninspected_credentials lets keys go where requests are not checked.");
}

void risk_add_notes(struct arena *arena, const struct policy_rule *rule, struct risk *risk)
{
    struct notebook book = {.arena = arena};
    FOR_EACH(endpoint, rule->endpoints)
        note_endpoint(&book, endpoint);
    risk->notes.items = book.notes;
    risk->notes.count = book.count;
}
