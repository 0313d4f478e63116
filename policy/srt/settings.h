/* A settings file of srt, Anthropic's sandbox runtime, as plain data (docs/srt.md). It holds only
 * what has an effect here. A section's `at.line` is 0 if the file left it out. */
#pragma once

#include "policy/schema.h"

/* HOST[:PORT][/PATH] */
struct srt_site {
    struct str text;
    struct str host; /* spelled like a struct host, but for its '*'s */
    uint32_t port;   /* 0 for any */
    struct str path; /* empty for the whole host */
};

struct srt_sites {
    const struct srt_site *items;
    size_t count;
};

struct srt_rules {
    const struct srt_rule *items;
    size_t count;
};

struct srt_rule {
    struct position at;
    struct srt_sites sites;
    bool conditional; /* it has a `when`, which only a library's caller can answer */
    struct srt_rules unless;
    struct str reason;
};

struct srt_reason {
    struct str text, key;
};

struct srt_tls {
    struct position at;
    struct srt_sites excluded;
    struct texts extra_roots;
};

struct srt_parent_proxy {
    struct position at;
    struct str http, https, bypass;
};

struct srt_network {
    struct position at;
    struct srt_sites allowed, denied;
    ARRAY_OF(struct srt_reason) reasons;
    struct texts denied_addresses, stripped_headers;
    struct srt_rules allow_read, allow_write, ask_read, ask_write, deny_read, deny_write;
    bool refuses_tunnels;
    struct srt_tls tls;
    struct srt_parent_proxy parent;
};

struct srt_path {
    struct position at;
    struct str path;
    bool literal;
};

struct srt_paths {
    const struct srt_path *items;
    size_t count;
};

struct srt_filesystem {
    struct position at;
    struct srt_paths deny_read, allow_read, allow_write, deny_write;
};

struct srt_credential {
    struct position at;
    struct str name; /* of the variable or the file */
    enum { SRT_DENY, SRT_MASK } mode;
    struct str extract;
    enum {
        SRT_UNMATCHED_HIDE,
        SRT_UNMATCHED_WARN,
        SRT_UNMATCHED_DENY,
        SRT_UNMATCHED_ERROR
    } unmatched;
    enum { SRT_AS_TEXT, SRT_AS_JWT } decode;
    struct texts claims;
    bool duplicates;
    struct srt_sites hosts; /* none stands for all of allowedDomains */
};

enum { SRT_AWS_ID, SRT_AWS_SECRET, SRT_AWS_TOKEN, SRT_AWS_PARTS };

struct srt_aws_pair {
    struct position at;
    struct str variables[SRT_AWS_PARTS];
};

struct srt_credentials {
    struct position at;
    ARRAY_OF(struct srt_credential) files, variables;
    ARRAY_OF(struct srt_aws_pair) aws_pairs;
    bool plaintext;
};

struct srt_git {
    struct position at;
    struct texts safe_directories;
};

struct srt_settings {
    struct position at;
    struct srt_network network;
    struct srt_filesystem filesystem;
    struct srt_credentials credentials;
    struct srt_git git;
    uint32_t search_depth;
};

/* What holds with no file: read anything, write nothing, no network. */
extern const struct srt_settings srt_defaults;

/* Errors start with the file's name. *unsupported says that srt would take the text, but that it
 * has a setting which cannot be honoured or safely ignored. */
MUST_USE bool srt_settings_parse(struct schema_reader *reader, struct str text,
                                 struct srt_settings *out, bool *unsupported);

/* Has it an entry in mask mode? */
bool srt_masks_any(const struct srt_credentials *credentials);
/* Is the entry masked whole, as a member of an AWS pair must be? */
bool srt_masks_whole(const struct srt_credential *entry);
