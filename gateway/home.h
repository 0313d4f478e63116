/* What the gateway and its clients agree on outside the API.
 *
 * Whoever holds a lock on the state folder owns the socket in it. A client that finds no gateway
 * takes the lock, listens, and passes both to a new keeper. So only one starts, and requests wait
 * in the socket's queue while a serving process starts or is replaced. */
#pragma once

#include "base/err.h"

#define GATEWAY_SOCKET "gateway.sock"
#define GATEWAY_STORE "gateway.db"
#define GATEWAY_LOG "gateway.log"

/* A client that sends its version here can start a gateway, so an outdated one makes way. */
#define GATEWAY_VERSION_FIELD "Ultari-Version"
/* The error code of a request that was not carried out, and may be sent to the next gateway. */
#define GATEWAY_RETRY_CODE "retry"

/* A keeper inherits these. */
enum { GATEWAY_FOLDER_FD = 3, GATEWAY_LISTENER_FD };

/* Connects, starting a gateway if there is none and `may_start`. Gives -1 on failure; *absent then
 * says whether that is only because none is running. */
int home_connect(bool may_start, bool *absent, struct err *err);

/* Waits until a gateway that is stopping has gone, or been succeeded. */
MUST_USE bool home_await_exit(struct err *err);
