/* WSL 2 starts a Windows program by asking Windows through a socket, so that it runs outside any
 * fence (docs/files.md). */
#pragma once

#define WSL_SOCKETS "/run/WSL"
/* Windows' home folders, with credentials under names that no group has. */
#define WSL_USERS "/mnt/c/Users"
