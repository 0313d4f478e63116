/* Messages do not depend on how the bytes arrive, and are written as they were read. */
#include "net/websocket.h"
#include "tests/fuzz/fuzz.h"

static void seed_frames(void)
{
    fuzz_seed(STR("\x01\x82keysab\x89\x80keys\x80\x81keysc\x88\x80keys"));
    fuzz_seed(STR("\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\0\x82\x01z\x88\x02\x03\xe8"));
}

/* Writes each whole message as one plain frame. */
static void pass_on(struct str input, size_t step, struct ws_reader settings, struct buf *out)
{
    static char space[WS_PIECE_MAX];
    CLEANUP(ws_reader_free) struct ws_reader reader = settings;
    AUTO_TRICKLE struct trickle t = {.unsent = input, .step = step};
    AUTO_BUF struct buf message = {0};
    struct ws_piece piece;
    struct err err;
    enum ws_status status = WS_PARTIAL;
    while (status == WS_PARTIAL && trickle_more(&t)) {
        while ((status = ws_read(&reader, &t.in, space, &piece, &err)) == WS_PIECE) {
            CHECK(piece.opcode != WS_CONTINUATION);
            if (piece.opcode >= WS_CLOSE) {
                CHECK(piece.last && piece.data.len <= WS_CONTROL_MAX);
                ws_write(out, piece.opcode, true, false, piece.data);
                continue;
            }
            buf_add(&message, piece.data);
            if (piece.last) {
                ws_write(out, piece.opcode, true, false, buf_str(&message));
                buf_clear(&message);
            }
        }
    }
}

FUZZ(websocket, "tests/unit/websocket_test.c", seed_frames)
{
    for (unsigned way = 0; way < 4; way++) {
        AUTO_BUF struct buf whole = {0}, split = {0}, again = {0};
        struct ws_reader settings = {.masked = way & 1, .deflate = way & 2};
        pass_on(input, SIZE_MAX, settings, &whole);
        pass_on(input, trickle_step(input), settings, &split);
        CHECK_STR(buf_str(&split), buf_str(&whole));
        pass_on(buf_str(&whole), SIZE_MAX, (struct ws_reader){0}, &again);
        CHECK_STR(buf_str(&again), buf_str(&whole));
    }
}
