#include "policy/json_schema.h"

#include "policy/load.h"

static void describe(const struct schema_type *type, struct json out);

static void describe_field(const struct schema_field *field, struct json out)
{
    describe(field->flags & FIELD_SINGLE ? field->type->item : field->type, out);
}

static void describe_members(const struct schema_type *type, struct json out)
{
    json_add_text(out, "type", "object");
    json_add_bool(out, "additionalProperties", false);
    struct json properties = json_add_object(out, "properties"), required = {0};
    for (const struct schema_field *field = type->fields; field->key; field++) {
        describe_field(field, json_add_object(properties, field->key));
        if (!(field->flags & FIELD_REQUIRED))
            continue;
        if (!required.value)
            required = json_add_array(out, "required");
        json_add_text(required, NULL, field->key);
    }
}

static void describe_object(const struct schema_type *type, struct json out)
{
    if (type->bare) {
        struct json forms = json_add_array(out, "anyOf");
        describe_field(type->bare, json_add_object(forms, NULL));
        out = json_add_object(forms, NULL);
    }
    describe_members(type, out);
}

static void describe_choice(const struct schema_type *type, struct json out)
{
    struct json choices = json_add_array(out, "enum");
    for (const char *const *word = type->words; *word; word++)
        if (**word)
            json_add_text(choices, NULL, *word);
}

static void describe(const struct schema_type *type, struct json out)
{
    switch (type->kind) {
    case SCHEMA_TEXT:
    case SCHEMA_PROSE:
        json_add_text(out, "$ref", "#/definitions/text");
        break;
    case SCHEMA_FLAG:
        json_add_text(out, "type", "boolean");
        break;
    case SCHEMA_NUMBER:
        json_add_text(out, "type", "integer");
        json_add_int(out, "minimum", type->min);
        json_add_int(out, "maximum", type->max);
        break;
    case SCHEMA_CHOICE:
        describe_choice(type, out);
        break;
    case SCHEMA_OBJECT:
        describe_object(type, out);
        break;
    case SCHEMA_LIST:
        json_add_texts(out, "type", (const char *const[]){"array", "null", NULL});
        describe(type->item, json_add_object(out, "items"));
        break;
    case SCHEMA_MAP:
        json_add_text(out, "type", "object");
        describe(type->item, json_add_object(out, "additionalProperties"));
        break;
    case SCHEMA_TREE:
        json_add_text(out, "type", "object");
        break;
    }
}

void policy_json_schema(struct json out)
{
    json_add_text(out, "$schema", "http://json-schema.org/draft-07/schema#");
    json_add_text(out, "title", "Ultari policy");
    json_add_text(out, "$comment", "Written by 'ultari policy schema'.");
    describe(&policy_type, out);
    /* The loader takes any scalar as text, such as the 1000 of run_as_user. */
    json_add_texts(json_add_object(json_add_object(out, "definitions"), "text"), "type",
                   (const char *const[]){"string", "number", "boolean", NULL});
}
