/* WebSocket frames (RFC 6455) and permessage-deflate (RFC 7692). No I/O. Input may be split at any
 * byte, and memory does not grow with it. What the RFCs forbid is refused, and then the connection
 * must be closed. Errors never quote input. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "net/http.h"

enum { WS_PIECE_MAX = 64 * 1024, WS_CONTROL_MAX = 125 };

enum ws_opcode { WS_CONTINUATION, WS_TEXT, WS_BINARY, WS_CLOSE = 8, WS_PING, WS_PONG };

enum ws_close_code {
    WS_PROTOCOL_ERROR = 1002,
    WS_NOT_UTF8 = 1007,
    WS_POLICY_VIOLATION = 1008,
    WS_TOO_BIG = 1009,
    WS_TRY_LATER = 1013,
};

/* Set the first group, with the rest zeroed. */
struct ws_reader {
    bool masked;  /* it reads a client */
    bool deflate; /* was agreed on */
    bool skims;   /* compressed payload is given as it is */

    /* Private. */
    enum ws_opcode message; /* WS_CONTINUATION between messages */
    bool compressed, in_frame, final, closed;
    uint64_t left;
    uint8_t mask[4];
    struct ws_inflater *inflater;
};

/* A part of a message, unmasked and inflated, or a whole control frame. */
struct ws_piece {
    enum ws_opcode opcode; /* never WS_CONTINUATION */
    struct str data;       /* borrows from the input or the space; may be empty */
    bool last;
};

enum ws_status { WS_PIECE, WS_PARTIAL, WS_INVALID };

/* Advances *in. Call it until it gives WS_PARTIAL, even with no input; then with what is left of
 * the input, and more. Whether text is UTF-8 is the caller's to check. */
MUST_USE enum ws_status ws_read(struct ws_reader *reader, struct str *in, char space[WS_PIECE_MAX],
                                struct ws_piece *piece, struct err *err);
void ws_reader_free(struct ws_reader *reader);

/* Appends one frame, with a fresh mask if `masked`. For the loop's thread. */
void ws_write(struct buf *out, enum ws_opcode opcode, bool final, bool masked, struct str payload);
/* A client's binary message: one byte, then the payload. */
void ws_write_tagged(struct buf *out, uint8_t tag, struct str payload);
/* The reason is cut to fit, and reduced to printable ASCII. */
void ws_write_close(struct buf *out, enum ws_close_code code, struct str reason, bool masked);

/* Appends a client's Sec-WebSocket-Key. */
void ws_make_key(struct buf *out);
/* Is `accept` the Sec-WebSocket-Accept that answers it? */
bool ws_accepts(struct str key, struct str accept);

enum ws_extensions { WS_PLAIN, WS_DEFLATE, WS_UNKNOWN };
/* What a handshake's fields offer or agree on. */
enum ws_extensions ws_extensions_of(const struct http_fields *fields);
#define WS_EXTENSIONS_FIELD STR("sec-websocket-extensions")
