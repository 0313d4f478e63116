/* What the files behind proxy/swap.h share. Functions that return false have refused. */
#pragma once

#include "proxy/swap.h"

bool swap_refuse(struct swap *swap, enum refusal_kind kind, const char *reason);
bool swap_is_bound(const struct swap *swap, const struct keyring_key *key);
/* Checks that the key, which is NULL if it is unknown, may go with this request, and notes that it
 * does. Every key that is sent or signs passes here. */
MUST_USE bool swap_use(struct swap *swap, const struct keyring_key *key);

/* swap_replace.c */

MUST_USE bool swap_replace_in_head(struct swap *swap, struct http_head *head);
/* Refuses a head that has a placeholder left. */
MUST_USE bool swap_check_head(struct swap *swap, const struct http_head *head);

/* swap_aws.c */

/* Chooses the keys and the payload's mode, and strips the client's signature. */
MUST_USE bool swap_aws_begin(struct swap *swap, const struct policy_endpoint *endpoint,
                             struct http_head *head);
void swap_aws_add_body(struct swap *swap, struct str piece);
MUST_USE bool swap_aws_sign(struct swap *swap, struct http_head *head);

/* swap_mask.c */

/* Is it a mask that this request may have the secret of? The key may be NULL. */
bool swap_unmasks(const struct swap *swap, const struct keyring_key *key);
bool swap_unmasks_any(const struct swap *swap);
/* If the client signed for AWS with such a mask: how to sign again. Else NULL. */
const struct policy_endpoint *swap_mask_signing(struct swap *swap, const struct http_head *head);

/* swap_script.c */

/* Sets swap->script if a provider that is bound here has a `sign` function. */
MUST_USE bool swap_script_begin(struct swap *swap);
MUST_USE enum outcome swap_script_advance(struct swap *swap);
void swap_script_end(struct swap *swap);
