/* Whatever text an event holds, it is one line, and reads back with its own time and level. */
#include "base/logline.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

static void check_line(const struct event *event, enum log_format format)
{
    AUTO_BUF struct buf text = {0};
    struct logline line;
    logline_write(&text, format, event,
                  &(struct log_stamp){1234, LOG_SANDBOX, "id", "name", false});
    struct str written = str_head(buf_str(&text), text.len - 1);
    CHECK(utf8_valid(written));
    for (size_t i = 0; i < written.len; i++)
        CHECK((uint8_t)written.ptr[i] >= ' ');
    CHECK(logline_read(written, &line));
    CHECK(line.time_ms == 1234 && line.level == LEVEL_WARN);
    /* Else a workload could have its denials dropped by rotation. */
    CHECK(!line.flood);
}

static void seed_mark(void)
{
    fuzz_seed(STR("a flood=true"));
}

FUZZ(logline, "tests/unit/event_test.c", seed_mark)
{
    (void)logline_read(input, &(struct logline){0});
    struct event event = {(enum event_class)(input.len % (EVENT_LIFECYCLE + 1)),
                          input,
                          SEVERITY_MEDIUM,
                          ACTION_DENIED,
                          .binary = input,
                          .host = input,
                          .port = (uint16_t)(input.len / 8),
                          .scheme = input,
                          .path = input,
                          .policy = input,
                          .engine = input,
                          .reason = input,
                          .message = input,
                          .type = input,
                          .fields = {{"key", input}}};
    check_line(&event, LOG_TEXT);
    check_line(&event, LOG_JSON);
}
