/* A container's first program. It makes namespaces that the user owns, so that the attendant can
 * give it the fence's tree, and then becomes the warden. Nothing of the image ever runs before. */
#pragma once

/* Its one argument is the path of the attendant's socket, which need not be there yet. */
#define ENTRY_COMMAND "container-entry"

/* A list that ends with NULL, as for what describes a container. */
#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The fence has its own of these. An image may lack them, and only its runtime can add to a folder
 * of root's, so something empty is mounted at each. */
#define ENTRY_PLACED_FILES "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"
#define ENTRY_PLACED_FOLDERS "/home/sandbox", "/var/log"

/* It hands these over, with one byte. */
enum {
    ENTRY_PROCESS,
    ENTRY_USERS,
    ENTRY_MOUNTS,
    ENTRY_NETWORK,
    ENTRY_CGROUPS,
    ENTRY_ENVIRONMENT,
    ENTRY_FD_COUNT,
};
/* Once its root is the tree it gets these, with the uid and gid to show. */
enum { ENTRY_CHANNEL, ENTRY_COMPLAINTS, ENTRY_START_FD_COUNT };

int entry_main(const char *socket_path);
