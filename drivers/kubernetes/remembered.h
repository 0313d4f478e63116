/* What pods have told of images, which this host cannot look into. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/mem.h"

/* Of the policy file in the image of that name, as in an order's answer. False if nothing is known.
 * The name may have come to mean another image, so each pod is asked again. */
MUST_USE bool remembered_policy(const char *image, struct buf *out);
MUST_USE bool remember_policy(const char *image, struct str answer, struct err *err);

/* A lasting sandbox keeps the image that it first ran on. `storage` may be NULL. */
const char *remembered_image(struct arena *arena, const char *storage, const char *image);
/* `id` is the node's name for it. One that was not pulled has none that a pod could ask for. */
MUST_USE bool remember_image(const char *storage, const char *image, const char *id,
                             struct err *err);
