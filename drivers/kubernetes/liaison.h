/* The process that looks after one pod (see roles.h). To its parent it is a keeper
 * (drivers/keeper/custody.h), but it stays behind to remove the pod, and is not waited for. */
#pragma once

#include "drivers/driver.h"

/* How long a pod may wait for a node, its volume and its images. */
enum { LIAISON_START_MS = 15 * 60 * 1000 };

/* With no policy in the request, the pod ends once the image's is known (remembered.h). */
MUST_USE bool liaison_start(const struct spec_request *request, struct sandbox *box,
                            struct err *err);
