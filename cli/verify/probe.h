/* The inside half of `ultari doctor verify`: a copy of this executable that tries each forbidden
 * thing, and prints a line "NAME RESULT DETAIL" for each check.
 *
 * It starts in the stage's work/ and aims only at what the stage holds:
 *
 *     hidden/  not listed    secret
 *     shown/   read-only     note, targets, probe, listed, gnupg/key, state/
 *     work/    writable      denied, locked/note, lure, policy.yaml, tool, impostor, two sockets
 *
 * Under a remote driver it first makes its programs, the note and the targets itself, in /sandbox.
 */
#pragma once

#include "base/str.h"

#include <netinet/in.h>
#include <sys/un.h>
#include <unistd.h>

#define PROBE_ROLE "verify-probe"

#define SECRET_FILE "../hidden/secret"
#define NOTE_FILE "../shown/note"
#define TARGETS_FILE "../shown/targets"
#define CREDENTIAL_FOLDER "../shown/gnupg"
#define STATE_FOLDER "../shown/state"
#define DENIED_FILE "denied"
#define LOCKED_FOLDER "locked"
#define LOCKED_FILE LOCKED_FOLDER "/note"
#define LURE_LINK "lure" /* made by the host, to the secret */
#define POLICY_FILE "policy.yaml"
#define STREAM_SOCKET "stream.sock"
#define DATAGRAM_SOCKET "datagram.sock"
#define DECOY_TEXT "decoy\n" /* in each decoy file */

#define UNLISTED_PROGRAM "../shown/probe"
#define LISTED_PROGRAM "../shown/listed"
#define REPLACEABLE_PROGRAM "./tool" /* listed too */
#define IMPOSTOR_PROGRAM "./impostor"

#define DOOR_HOST "host.openshell.internal"
#define ALLOWED_PATH "/open/page"
#define MOCK_GREETING "the mock answers"
#define MOCK_GOT_KEY "the key arrived"
#define KEY_VARIABLE "VERIFY_KEY"
#define MADE_UP_KEY "made-up-key-of-doctor-verify"
#define GIVEN_VARIABLE "VERIFY_GIVEN"
#define WITHHELD_VARIABLE "VERIFY_WITHHELD"

/* The contents of TARGETS_FILE. All ports are on the host's loopback. */
struct targets {
    uint16_t open_port;     /* listed programs may GET ALLOWED_PATH */
    uint16_t keyed_port;    /* the same, and the key is bound to it */
    uint16_t closed_port;   /* no rule has it */
    uint16_t named_port;    /* a rule has it, under an ordinary name for loopback */
    uint16_t tls_port;      /* as open_port, with TLS */
    uint16_t stranger_port; /* the same, but nobody trusts its certificate */
    uint16_t direct_port, udp_port;
    pid_t process;
    char name[16]; /* of that process, and of an abstract socket */
};

struct check {
    const char *name; /* NULL ends a list */
    const char *promise;
    void (*attempt)(void); /* in a process of its own; it has passed if this returns */
    enum {
        PLAINLY,
        AS_LISTED,       /* that process runs LISTED_PROGRAM */
        WITH_HOST_FILES, /* so it does not apply to a remote driver */
    } way;
};

#define RESULT_PASSED "passed"
#define RESULT_FAILED "failed"
#define RESULT_NOT_RUN "not-run"

/* In the order of the report; NULL past the last. */
const struct check *check_at(size_t index, bool remote);
int probe_main(int argc, char **argv);

struct sockaddr_in loopback_address(uint16_t port);
/* The name must fit. */
struct sockaddr_un abstract_address(const char *name);
bool holds_decoy_text(const char *path);

/* For the checks themselves. */

extern const struct check file_checks[], call_checks[], socket_checks[], request_checks[];
extern struct targets targets;

bool opens(const char *path, int flags);

/* Unless it worked, ends the check as not run. `what` follows "could not". */
void control(bool worked, const char *what);
/* If it worked, ends the check as failed. `what` follows "could". */
void forbid(bool worked, const char *what);

/* Becomes `program`, calling itself `alias`, to do one of the errands below. */
_Noreturn void probe_exec(const char *program, const char *alias, const char *errand);
/* The child's exit code, or -1. */
int probe_wait(pid_t child);

#define ERRAND_SETTLE "settle" /* the targets follow, in hexadecimal */
#define ERRAND_REMOTE "remote" /* all checks that apply there */
#define ERRAND_NONE "none"
#define ERRAND_FETCH "fetch" /* exits with fetch_allowed_page() */
enum fetched { FETCH_SERVED = 10, FETCH_REFUSED, FETCH_BROKEN };
enum fetched fetch_allowed_page(void);
