#include "net/relay.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"

static bool finished, failed;

static void note_end(void *owner, const char *error)
{
    (void)owner;
    CHECK(!finished);
    finished = true;
    failed = error != NULL;
}

static struct stream_pair relayed_pair(struct relay **relay)
{
    struct stream_pair left = test_stream_pair(), right = test_stream_pair();
    stream_write(left.near, STR("early"));
    struct str peeked;
    RUN_UNTIL(stream_read(left.far, &peeked) == STREAM_OK);
    *relay = relay_start(left.far, right.near, note_end, NULL);
    test_expect(right.far, "early");
    return (struct stream_pair){left.near, right.far};
}

TEST(carries_bulk_and_half_closes)
{
    struct relay *relay;
    struct stream_pair ends = relayed_pair(&relay);
    test_transfer(ends.near, ends.far, (size_t)24 * 1024 * 1024);
    CHECK(!finished);
    test_transfer(ends.far, ends.near, 100000);
    RUN_UNTIL(finished);
    CHECK(!failed);
    test_release(ends);
}

TEST(passes_on_a_reset_after_the_bytes_before_it)
{
    struct relay *relay;
    struct stream_pair ends = relayed_pair(&relay);
    stream_write(ends.far, STR("half a reply"));
    stream_abort(ends.far);
    AUTO_BUF struct buf got = {0};
    CHECK_INT(test_drain(ends.near, &got), STREAM_FAILED);
    CHECK_STR(buf_str(&got), "half a reply");
    CHECK(finished && failed);
    test_release((struct stream_pair){ends.near, NULL});
}

TEST(a_side_that_only_writes_learns_that_the_other_is_lost)
{
    struct relay *relay;
    struct stream_pair ends = relayed_pair(&relay);
    test_fill_buffers(ends.far, STR(""));
    stream_abort(ends.far);
    test_fill_buffers(ends.near, STR(""));
    CHECK(!finished);
    test_expire_timers();
    CHECK(finished && failed);
    RUN_UNTIL(stream_error(ends.near));
    test_release((struct stream_pair){ends.near, NULL});
}

TEST(abort_resets_both_sides)
{
    struct relay *relay;
    struct stream_pair ends = relayed_pair(&relay);
    relay_abort(relay);
    AUTO_BUF struct buf got = {0};
    CHECK_INT(test_drain(ends.near, &got), STREAM_FAILED);
    CHECK_INT(test_drain(ends.far, &got), STREAM_FAILED);
    CHECK(!finished);
    test_release(ends);
}
