/* The floor forbids set-id files, but a shared project's folders are often set-group-ID, and tools
 * copy that bit around. A filter cannot tell a folder from a file, so the warden does. */
#pragma once

#include "warden/call.h"

/* Carries out a call of the chmod family if it names a folder. Returns its result. */
int folder_mode_set(const struct call *call);
