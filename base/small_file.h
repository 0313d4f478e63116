/* Reads or writes a small file in one call. A relative name starts from `folder`, which may be
 * AT_FDCWD. These block, and set errno when they fail. */
#pragma once

#include "base/buf.h"

#include <fcntl.h>

/* For a name that a workload may have written: anything but a regular file is EINVAL, and is not
 * waited for. Follows links. Appends; EFBIG past `limit` bytes. */
MUST_USE bool small_file_read(int folder, const char *name, size_t limit, struct buf *out);

/* Gives a value to one of the kernel's files, as in /proc/sys or a cgroup. Creates nothing. */
bool small_file_set(int folder, const char *name, const char *value);

/* EEXIST if the name is taken. It is on the disk on return; a failure leaves no file. */
MUST_USE bool small_file_create(const char *path, mode_t mode, struct str contents);

/* Makes a private file by way of NAME.new, so that a crash leaves the old contents or the new. */
MUST_USE bool small_file_replace(int folder, const char *name, struct str contents);
