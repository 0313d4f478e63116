#include "net/websocket.h"

#include "tests/unit/check.h"

#include <stdlib.h>

/* Gives the input `step` bytes at a time, and writes down each message as KIND:DATA and ';'. */
static bool transcribe(struct ws_reader reader, struct str wire, size_t step, struct buf *out)
{
    static char space[WS_PIECE_MAX];
    AUTO_BUF struct buf message = {0};
    enum ws_status status = WS_PARTIAL;
    struct str in = {wire.ptr, 0};
    struct err err;
    while (status == WS_PARTIAL && in.ptr + in.len < wire.ptr + wire.len) {
        size_t given = size_min((size_t)(in.ptr + in.len - wire.ptr) + step, wire.len);
        struct str rest = {in.ptr, (size_t)(wire.ptr + given - in.ptr)};
        for (struct ws_piece piece;
             (status = ws_read(&reader, &rest, space, &piece, &err)) == WS_PIECE;) {
            bool control = piece.opcode >= WS_CLOSE;
            if (!control)
                buf_add(&message, piece.data);
            if (!piece.last)
                continue;
            buf_printf(out, "%d:", piece.opcode);
            buf_add(out, control ? piece.data : buf_str(&message));
            buf_add_char(out, ';');
            message.len = control ? message.len : 0;
        }
        in = (struct str){wire.ptr + given - rest.len, rest.len};
    }
    ws_reader_free(&reader);
    return status != WS_INVALID;
}

TEST(what_is_written_is_read_back_however_it_is_split)
{
    static const size_t sizes[] = {0, 1, 17, 125, 126, 65535, 65536, 70001};
    unsigned seed = 1;
    for (size_t i = 0; i < 2 * ARRAY_LEN(sizes); i++) {
        AUTO_BUF struct buf text = {0}, wire = {0}, wanted = {0}, got = {0};
        bool masked = i % 2;
        while (text.len < sizes[i / 2])
            buf_add_char(&text, (char)('a' + rand_r(&seed) % 26));
        ws_write(&wire, WS_BINARY, false, masked, buf_str(&text));
        ws_write(&wire, WS_PING, true, masked, STR("p"));
        ws_write(&wire, WS_CONTINUATION, true, masked, STR("end"));
        buf_printf(&wanted, "9:p;2:%send;", buf_cstr(&text));
        for (size_t step = 1; step < 200000; step *= 3, got.len = 0) {
            CHECK(transcribe((struct ws_reader){.masked = masked}, buf_str(&wire), step, &got));
            CHECK(str_eq(buf_str(&got), buf_str(&wanted)));
        }
    }
}

TEST(compressed_messages_share_their_window)
{
    /* "Hello" in two fragments, by reference, in a final block, and by reference again. */
    const struct str wire = STR("\x41\x03\xf2\x48\xcd\x80\x04\xc9\xc9\x07\x00"
                                "\xc1\x05\xf2\x00\x11\x00\x00"
                                "\xc1\x08\xf3\x48\xcd\xc9\xc9\x07\x00\x00"
                                "\xc1\x05\xf2\x00\x11\x00\x00");
    for (size_t step = 1; step <= wire.len; step++) {
        AUTO_BUF struct buf got = {0};
        CHECK(transcribe((struct ws_reader){.deflate = true}, wire, step, &got));
        CHECK_STR(buf_str(&got), "1:Hello;1:Hello;1:Hello;1:Hello;");
    }
}

TEST(what_the_protocol_forbids_is_refused)
{
    static const struct str faults[] = {
        STR_INIT("\x81\x80mask"),
        STR_INIT("\xa1\x00"),
        STR_INIT("\xc9\x00"),
        STR_INIT("\x83\x00"),
        STR_INIT("\x8b\x00"),
        STR_INIT("\x80\x00"),
        STR_INIT("\x01\x00\x81\x00"),
        STR_INIT("\x09\x00"),
        STR_INIT("\x89\x7e\x00\x7e"),
        STR_INIT("\x82\x7e\x00\x05"),
        STR_INIT("\x82\x7f\x80\0\0\0\0\0\0\0"),
        STR_INIT("\x88\x01x"),
        STR_INIT("\x88\x02\x03\xed"),
        STR_INIT("\x88\x03\x03\xe8\xff"),
        STR_INIT("\x88\x00\x81\x00"),
        STR_INIT("\xc1\x01\x07"),
    };
    AUTO_BUF struct buf got = {0};
    for (size_t i = 0; i < ARRAY_LEN(faults); i++)
        CHECK(!transcribe((struct ws_reader){.deflate = true}, faults[i], 1, &got));
    CHECK(!transcribe((struct ws_reader){0}, STR("\xc1\x00"), 1, &got));
    CHECK(!transcribe((struct ws_reader){.masked = true}, STR("\x81\x00"), 1, &got));
}
