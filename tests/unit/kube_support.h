/* A stand-in for an API server, on the test's own loop, whose every answer the test writes. In
 * JSON, ' stands for ". */
#pragma once

#include "drivers/kubernetes/api.h"
#include "tests/unit/stream_support.h"

struct kube_mock {
    struct arena arena;
    struct kubeconfig config; /* may be changed before mock_connect */
    struct kube_api *api;
    struct stream *peer; /* of the request that is being answered */
    const char *head, *body;

    struct ca *ca;
    struct tls_server *server;
    int listener;
};

/* The server is named api.test, and the namespace "ns". */
void mock_open(struct kube_mock *mock);
void mock_connect(struct kube_mock *mock);
void mock_close(struct kube_mock *mock);

/* Waits for a connection. False if TLS fails. */
bool mock_accept(struct kube_mock *mock);
/* The same, and reads a request. */
void mock_expect(struct kube_mock *mock, const char *part_of_head);

/* `status` may be followed by fields. Ends the connection. */
void mock_answer(struct kube_mock *mock, const char *status, const char *json);
void mock_begin_stream(struct kube_mock *mock);
void mock_stream(struct kube_mock *mock, const char *json);
void mock_drop(struct kube_mock *mock);

const char *mock_json(struct arena *arena, const char *text);
/* Writes a file, which may be run, in the test's folder, and gives its path. */
const char *mock_file(struct arena *arena, const char *name, const char *text);
