/* What tells an agent about policy.local. The texts are in guide/. */
#pragma once

#include "drivers/spec.h"

/* Ends with a NULL path. */
const struct spec_late_file *guide_files(struct arena *arena);
