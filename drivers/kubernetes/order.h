/* The first words on a pod's stream: the liaison's order for a fence, and the pod's answer. */
#pragma once

#include "drivers/spec.h"

/* Raise it with any change to what crosses the stream, the messages of the channel included. */
enum { ORDER_TYPE = 1 };

/* The first byte of what is known of an image's policy file. Its text, or the error, follows. */
enum { POLICY_PRESENT = '+', POLICY_ABSENT = '-', POLICY_UNREADABLE = '!' };

struct order_file {
    const char *path, *link;
    uint32_t content; /* its place in `contents`: a trust store goes over several files */
};

/* The parts of a spec_request that mean something in a pod. None holds a key. */
struct order {
    const char *version; /* Ultari's */
    struct str policy;   /* empty if only the image's policy is asked for */
    const char *command, *address_range;
    const char *const *added_variables; /* see admission.h; for the caller of order_write to set */
    struct str *contents;
    struct order_file *files, *late_files;
    size_t content_count, file_count, late_count;
    struct str java_store;
};

struct order_answer {
    const char *failure; /* "" if the warden is ready */
    struct str image_policy;
    struct msg_planned planned;
};

wire_layout order_layout, order_answer_layout;

/* A request with no policy asks only for the image's. The result borrows from it. */
struct order order_write(const struct spec_request *request, struct arena *arena);
/* Fills in all but the image and the storage. *out borrows from the order, and the caller must
 * release its policy. */
MUST_USE bool order_read(struct order *order, struct arena *arena, struct spec_request *out,
                         struct err *err);
