/* Calls a profile's Lua functions, and serves the capabilities that it declared. Each function gets
 * one table, the `context`, which always has `config`; the caller adds the rest.
 *
 *   discover  {}                                 -> {VARIABLE = value, ...}, or nothing
 *   verify    {credentials}                      -> true, or false and a reason
 *   refresh   {credentials, credential, material} -> {value, [expires_in], [material]}
 *   sign      {credentials, request}             -> {[headers], [query]}
 *
 * `credentials` has the values by credential name. `credential` is the name of the one to mint, and
 * a returned `material` holds the entries to store anew. `request` is {method, host, port, path,
 * query, headers (by lower-case name), [body]}; returned headers replace those of their name, and
 * `query` the whole query, without its '?'. `configure` and `placeholder` are run by
 * profile_resolve.
 *
 * Only discover reads variables and files and runs commands, which blocks: it is for the CLI. Only
 * verify and refresh make requests. Sign has no capabilities, so a supervisor needs just the file's
 * name and source, and calls it through plugins/script.h. */
#pragma once

#include "net/http_client.h"
#include "plugins/script.h"
#include "providers/profile.h"

struct profile_call {
    const struct profile *profile; /* resolved; it must outlive the run */
    enum profile_function function;
    struct json context; /* from profile_context */
    /* If set, the profile's `test` answers in place of the world, and each use is noted here. */
    struct buf *mock;
};

/* `config` is an object of text, or NULL. Adds `base_url` too, if the profile has one. */
struct json profile_context(struct arena *arena, const struct profile *profile, yyjson_val *config);

struct profile_run;

/* Gets the first value that the function returned, of the shape above, or NULL and why not: a
 * failed verify is an error. The context's secrets are taken out of the error. Both last only for
 * the call. The run is over by then and must not be cancelled. */
typedef void profile_done(void *owner, yyjson_val *value, const char *error);

/* `host` is from script_host_start. `done` is called once, from the loop. */
struct profile_run *profile_call_start(struct loop *loop, int host, struct http_client *client,
                                       const struct profile_call *call, profile_done *done,
                                       void *owner);
/* `done` will not be called. NULL is ignored. */
void profile_call_cancel(struct profile_run *run);

/* The blocking form, with a host and a client of its own. *value lives in the arena. */
MUST_USE bool profile_call_wait(struct arena *arena, const struct profile_call *call,
                                yyjson_val **value, struct err *err);

/* For http_client_request.may_dial when a secret is sent: never a metadata or link-local address,
 * and without TLS only this host or a private network. */
bool profile_may_dial(const struct address *address, bool encrypted);
