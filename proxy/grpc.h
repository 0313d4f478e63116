/* As much of gRPC as the proxy needs: which bodies are runs of messages, where each ends, and how
 * a call is refused. */
#pragma once

#include "base/buf.h"
#include "net/http.h"

/* Zeroed means at the start of a body. */
struct grpc_framing {
    uint8_t prefix_seen;
    uint32_t left;
};

bool grpc_is_framed(const struct http_head *head);

/* Takes off *rest what belongs to the present message, and says whether that completes it. */
bool grpc_next(struct grpc_framing *framing, struct str *rest, struct str *part);

/* A gRPC client shows no body, so this makes the head of a refusal carry `message` instead. The
 * head borrows from `space`. */
void grpc_refuse(struct http_head *head, struct str message, struct buf *space);
