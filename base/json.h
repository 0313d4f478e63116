/* JSON on yyjson, in an arena: nothing here needs freeing, and building cannot fail. Read values
 * with yyjson's own getters, which take NULL. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/mem.h"

#include <yyjson.h>

/* An object or array that is being built. Zeroed means none. */
struct json {
    yyjson_mut_doc *doc;
    yyjson_mut_val *value;
};

struct json json_object(struct arena *arena);

/* Each adds a member to an object or, with a NULL key, an item to an array. Keys and text are
 * copied. JSON has no way to carry bytes that are not UTF-8: they become the text \x{hex}. */
void json_add_str(struct json parent, const char *key, struct str text);
void json_add_text(struct json parent, const char *key, const char *text); /* NULL is null */
void json_add_int(struct json parent, const char *key, int64_t number);
void json_add_bool(struct json parent, const char *key, bool truth);
void json_add_copy(struct json parent, const char *key, yyjson_val *value); /* NULL is null */
/* As RFC 3339, from milliseconds since the epoch; 0 is null. */
void json_add_time(struct json parent, const char *key, uint64_t ms);
/* An array of the strings before the NULL. */
void json_add_texts(struct json parent, const char *key, const char *const *list);
struct json json_add_object(struct json parent, const char *key);
struct json json_add_array(struct json parent, const char *key);

/* Appends it on one line, with no newline. */
void json_write(struct buf *out, struct json json);
/* A copy to read, in the same arena. */
yyjson_val *json_freeze(struct json json);

/* A copy in another arena. NULL gives NULL. */
yyjson_val *json_copy(struct arena *arena, yyjson_val *value);

/* An object on one line; NULL is an empty one. No copy is left outside the arena. */
struct str json_object_text(struct arena *arena, yyjson_val *object);
/* An object of text with `changes` made to it, where an empty value removes its key. */
yyjson_val *json_merge_texts(struct arena *arena, yyjson_val *object, yyjson_val *changes);

MUST_USE bool json_parse(struct arena *arena, struct str text, yyjson_val **out, struct err *err);

/* A string's bytes; empty for anything else. */
struct str json_str(yyjson_val *value);
/* An object's member; "" or 0 if it is absent or of another type. */
const char *json_get_text(yyjson_val *object, const char *key);
int64_t json_get_int(yyjson_val *object, const char *key);
