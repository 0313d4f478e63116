/* One client of the server: reads its requests, and writes the answers that request.h describes. */
#pragma once

#include "gateway/server.h"
#include "net/stream.h"

/* Takes fd, and joins the server's list until the client leaves. */
void connection_open(struct server *server, int fd);
/* If its request is waiting for an answer, tells both sides that none will come. */
void connection_interrupt(struct list_link *connection);
