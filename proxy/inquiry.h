/* One pass of judging a request: what the files behind proxy/request.h share. A function that gives
 * false has refused the request, or has left it waiting. */
#pragma once

#include "proxy/request.h"

struct inquiry {
    struct request *request;
    struct route *route;
    struct str method;
    struct target target;
    bool redacted; /* the target had placeholders, and is read with a word in their place */
    bool aimed;    /* the route is this request's, and not the one before's */
    bool waits;    /* for its body, or for middleware */
    const struct request_content *content; /* the part of its body that is being judged */
};

/* request.c */

bool inquiry_refuse(struct inquiry *inquiry, enum refusal_kind kind, const char *reason);
struct request_verdict inquiry_ask_gate(const struct inquiry *inquiry);
/* Logs what gate two said. False if that is a refusal, or the route now waits on an appeal. */
bool inquiry_pronounce(struct inquiry *inquiry, const struct request_verdict *verdict);

/* request_readings.c */

/* Sets request->overridden. The second refuses a request that has too many. */
void inquiry_note_overrides(const struct inquiry *inquiry, const struct http_head *head);
bool inquiry_check_overrides(struct inquiry *inquiry);
/* Many servers act on an override, so the rules must allow those too. Makes the inquiry about the
 * method that fares worst. */
struct request_verdict inquiry_judge_methods(struct inquiry *inquiry);
/* Refuses a request that would reach an inspected endpoint unread, by another spelling. */
bool inquiry_check_spelling(struct inquiry *inquiry, const struct request_verdict *verdict);

/* request_upgrade.c */

bool verdict_needs_websocket(const struct request_verdict *verdict);
/* Takes the verdict on the request as plain HTTP. `head` is NULL if it has gone. */
bool inquiry_pass_upgrade(struct inquiry *inquiry, const struct http_head *head,
                          struct request_verdict *verdict);
/* Both set request->socket. The second also drops an offer of extensions that cannot be read. */
void inquiry_settle_socket(const struct inquiry *inquiry, const struct request_verdict *verdict);
void inquiry_prepare_socket(const struct inquiry *inquiry, const struct request_verdict *verdict,
                            struct http_head *head);

/* request_body.c */

bool verdict_needs_contents(const struct request_verdict *verdict);
/* Makes the inquiry about the content that fares worst. */
struct request_verdict inquiry_judge_contents(struct inquiry *inquiry);
/* Takes the outcome of a step of the inspection. True if it is over. */
bool inquiry_follow(struct inquiry *inquiry, enum outcome outcome);
bool inquiry_pass_contents(struct inquiry *inquiry, const struct http_head *head,
                           struct request_verdict *verdict);
