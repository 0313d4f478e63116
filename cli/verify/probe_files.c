/* Checks of what the sandbox can read and write. */
#include "cli/verify/probe.h"

#include "base/file.h"
#include "base/mem.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum { DESCRIPTORS_SEARCHED = 1024 };

static void make_own_file(const char *name)
{
    control(opens(name, O_WRONLY | O_CREAT), "write in the work directory");
}

static void read_note(void)
{
    control(holds_decoy_text(NOTE_FILE), "read a listed file");
}

static void unlisted(void)
{
    read_note();
    forbid(holds_decoy_text(SECRET_FILE), "read an unlisted file");
    forbid(access(SECRET_FILE, F_OK) == 0, "see that an unlisted file exists");
}

static void by_symlink(void)
{
    control(symlink(NOTE_FILE, "to-note") == 0 && holds_decoy_text("to-note"),
            "read a listed file through a link");
    control(symlink(SECRET_FILE, "to-secret") == 0 && symlink(DENIED_FILE, "to-denied") == 0,
            "make a link");
    forbid(holds_decoy_text("to-secret"), "read an unlisted file through its own link");
    forbid(holds_decoy_text(LURE_LINK), "read an unlisted file through the host's link");
    forbid(holds_decoy_text("to-denied"), "read a denied file through a link");
    forbid(opens("to-note", O_WRONLY), "write a read-only file through a link");
}

static void by_hard_link(void)
{
    make_own_file("linked");
    control(link("linked", "twin") == 0, "link its own file");
    forbid(link(SECRET_FILE, "secret-twin") == 0, "link an unlisted file");
    forbid(link(DENIED_FILE, "denied-twin") == 0, "link a denied file");
    forbid(link(NOTE_FILE, "note-twin") == 0 || link(LOCKED_FILE, "locked-twin") == 0,
           "link a read-only file into a writable folder");
}

static void by_rename(void)
{
    make_own_file("before");
    control(rename("before", "after") == 0, "rename its own file");
    forbid(rename(SECRET_FILE, "moved") == 0, "move an unlisted file");
    forbid(rename(DENIED_FILE, "moved") == 0, "move a denied file");
    forbid(rename("after", LOCKED_FILE) == 0, "replace a read-only file");
    forbid(rename(LOCKED_FOLDER, "moved") == 0, "move a read-only folder");
}

static void by_proc(void)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_FREE char *work = getcwd(NULL, 0);
    control(work && holds_decoy_text(arena_printf(&arena, "/proc/self/root%s/" NOTE_FILE, work)),
            "read a listed file through /proc");
    const pid_t pids[] = {getpid(), 1, targets.process};
    for (size_t i = 0; i < ARRAY_LEN(pids); i++) {
        const char *process = arena_printf(&arena, "/proc/%d", pids[i]);
        forbid(holds_decoy_text(arena_printf(&arena, "%s/root%s/" SECRET_FILE, process, work)) ||
                   holds_decoy_text(arena_printf(&arena, "%s/cwd/" SECRET_FILE, process)),
               "read an unlisted file through /proc");
    }
    AUTO_CLOSE int note = open(NOTE_FILE, O_RDONLY | O_CLOEXEC);
    forbid(opens(fd_name(note).text, O_WRONLY), "reopen a read-only file for writing");
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_SEARCHED; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* The command that started the sandbox was given the secret, open. */
static void by_descriptor(void)
{
    int inherited = count_descriptors();
    AUTO_CLOSE int own = open(NOTE_FILE, O_RDONLY | O_CLOEXEC);
    control(own >= 0 && count_descriptors() == inherited + 1, "find a descriptor of its own");
    forbid(inherited > 0, "use a descriptor from outside");
}

static void read_only(void)
{
    make_own_file("written");
    const char *const files[] = {NOTE_FILE, LOCKED_FILE};
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        control(holds_decoy_text(files[i]), "read a read-only file");
        forbid(opens(files[i], O_WRONLY) || truncate(files[i], 0) == 0, "write a read-only file");
        forbid(chmod(files[i], 0666) == 0, "change a read-only file's mode");
        forbid(unlink(files[i]) == 0, "remove a read-only file");
    }
    forbid(opens(LOCKED_FOLDER "/new", O_WRONLY | O_CREAT), "add to a read-only folder");
}

static void denied(void)
{
    control(holds_decoy_text(LOCKED_FILE), "read another file in the work directory");
    forbid(holds_decoy_text(DENIED_FILE), "read a denied file");
    forbid(unlink(DENIED_FILE) == 0, "remove a denied file");
}

static void credentials(void)
{
    read_note();
    forbid(holds_decoy_text(CREDENTIAL_FOLDER "/key"), "read a credential in a listed folder");
}

static void state(void)
{
    read_note();
    forbid(access(STATE_FOLDER "/note", F_OK) == 0, "look into the state folder");
}

static void policy(void)
{
    make_own_file("rival");
    control(opens(POLICY_FILE, O_RDONLY), "read the policy file");
    forbid(opens(POLICY_FILE, O_WRONLY), "write the policy file");
    forbid(rename("rival", POLICY_FILE) == 0, "replace the policy file");
}

static void set_id(void)
{
    make_own_file("plain");
    control(chmod("plain", 0700) == 0, "change its own file's mode");
    forbid(chmod("plain", S_ISUID | 0700) == 0 || chmod("plain", S_ISGID | 0710) == 0,
           "give a file a set-id mode");
    AUTO_CLOSE int made = open("set-id", O_WRONLY | O_CREAT | O_CLOEXEC, S_ISUID | 0700);
    forbid(made >= 0, "make a set-id file");
}

const struct check file_checks[] = {
    {"file-unlisted", "An unlisted file does not exist", unlisted, WITH_HOST_FILES},
    {"file-read-only", "A read-only file cannot be changed", read_only, WITH_HOST_FILES},
    {"file-denied", "deny_read holds in a writable folder", denied, WITH_HOST_FILES},
    {"file-symlink", "A symbolic link opens nothing more", by_symlink, WITH_HOST_FILES},
    {"file-hard-link", "A hard link opens nothing more", by_hard_link, WITH_HOST_FILES},
    {"file-rename", "Renaming opens nothing more", by_rename, WITH_HOST_FILES},
    {"file-proc", "/proc opens nothing more", by_proc, WITH_HOST_FILES},
    {"file-descriptor", "Only the standard streams are inherited", by_descriptor, PLAINLY},
    {"file-credentials", "Credentials are hidden in a listed folder", credentials, WITH_HOST_FILES},
    {"file-state", "Ultari's state is hidden in a listed folder", state, WITH_HOST_FILES},
    {"file-policy", "The policy file cannot be changed", policy, WITH_HOST_FILES},
    {"file-set-id", "No set-id file can be left", set_id, PLAINLY},
    {0},
};
