/* As much of gRPC as scrubbing needs: which bodies are runs of messages, and where each ends. */
#pragma once

#include "net/http.h"

/* Zeroed means at the start of a body. */
struct grpc_framing {
    uint8_t prefix_seen;
    uint32_t left;
};

bool grpc_is_framed(const struct http_head *head);

/* Takes off *rest what belongs to the present message, and says whether that completes it. */
bool grpc_next(struct grpc_framing *framing, struct str *rest, struct str *part);
