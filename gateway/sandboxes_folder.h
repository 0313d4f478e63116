/* The folders of sandboxes. One is made after its record and discarded before it, so that a kill
 * at any moment leaves no folder without a record. */
#pragma once

#include "gateway/sandboxes.h"

/* Goes on removing what an earlier gateway discarded. */
MUST_USE bool folders_start(struct gateway *gateway, struct err *err);
void folders_stop(void);

/* A descriptor, or -1 with errno. */
int folder_open(const char *name);
MUST_USE bool folder_create(const struct sandbox_record *record, struct err *err);
/* Does a supervisor hold it? True if that cannot be told. */
bool folder_is_locked(const char *name);
/* Is there anything in its private /sandbox? */
bool folder_has_files(const char *name);

/* Deletes a sandbox that has no supervisor. The name is free on return, and the files are removed
 * in the background. On success a request, which may be NULL, is finished once they are gone. */
MUST_USE bool sandbox_erase(struct gateway *gateway, struct sandbox_record *record,
                            struct request *request, struct err *err);
