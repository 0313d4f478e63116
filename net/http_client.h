/* HTTPS requests of Ultari's own: one to a connection, as a rule with the answer in memory.
 * Servers are verified against the host's trust store, unless a request brings its own way there.
 */
#pragma once

#include "base/address.h"
#include "base/loop.h"
#include "base/settings.h"
#include "net/http.h"

enum { HTTP_CLIENT_BODY_MAX = 1 << 20, HTTP_CLIENT_TIMEOUT_MS = 15000 };

struct http_client;
struct http_client_call;
struct company;
struct company_proxy;
struct stream;
struct tls_client;

/* Says, for the whole process, where the settings for a company proxy and its CAs come from. `load`
 * is asked for each request. Without it, only the environment counts. */
typedef bool settings_source(void *context, struct arena *arena, struct settings *out,
                             struct err *err);
void http_client_take_settings(settings_source *load, void *context);

/* Costs nothing until it is used. Free it after its calls have ended; NULL is ignored. */
struct http_client *http_client_new(struct loop *loop);
void http_client_free(struct http_client *client);

/* For a server that is not reached as the host reaches others. It is borrowed, and the two TLS
 * clients also by a stream that is handed over. */
struct http_client_route {
    struct tls_client *tls, *proxy_tls;
    struct str server_name;            /* to verify in place of the URL's host; may be empty */
    const struct company_proxy *proxy; /* used for any address; with NULL, `company` chooses */
    const struct company *company;
};

struct http_client_request {
    struct str method; /* empty means GET */
    struct str url;
    const struct http_field *fields; /* without Host or framing */
    size_t field_count;
    struct str body;
    /* A request that is a URL alone follows a few redirects, never from https to http. Any other
     * gets the redirect as its answer, so a secret goes nowhere else. */
    bool follow;
    struct str via; /* a name to look up in place of the URL's */
    /* Chooses among the addresses. NULL takes any with https, and none with http. */
    bool (*may_dial)(const struct address *address, bool encrypted);
    /* Optional: takes the body of a 200 as it comes, at any size, and the time limit is then for
     * each piece. Returning false ends the call with that error. */
    bool (*stream)(void *owner, struct str piece, struct err *err);
    unsigned timeout_ms; /* 0 means HTTP_CLIENT_TIMEOUT_MS */
    unsigned pause_ms;   /* that a streamed body may make; 0 means the time limit */
    struct str upgrade;  /* a protocol to switch to */
    const struct http_client_route *route; /* optional */
};

struct http_client_response {
    unsigned status;
    const struct http_field *fields;
    size_t field_count;
    struct str body;
    struct stream *upgraded; /* with 101: the connection, which is now the owner's */
};

/* The value of the first field of that name; empty if there is none. */
struct str http_client_field(const struct http_client_response *response, struct str name);

/* Gets an answer of any status, or NULL and what went wrong; both last only for the call. The call
 * is over by then and must not be cancelled. */
typedef void http_client_done(void *owner, const struct http_client_response *response,
                              const char *error);

/* Copies the request. `done` is called once, from the loop, never from inside this call. */
struct http_client_call *http_client_start(struct http_client *client,
                                           const struct http_client_request *request,
                                           http_client_done *done, void *owner);
/* Inside `done`, after an error: did TLS fail in a way that trying again does not cure? */
bool http_client_was_refused(const struct http_client_call *call);
/* Likewise: may the server have got the request? */
bool http_client_was_sent(const struct http_client_call *call);
/* `done` will not be called. NULL is ignored. */
void http_client_cancel(struct http_client_call *call);
