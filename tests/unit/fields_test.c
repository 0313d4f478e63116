#include "gateway/fields.h"

#include "tests/unit/check.h"

static struct arena arena;
static struct err err;

static struct fields parse(const char *text)
{
    struct fields fields = {.arena = &arena};
    CHECK(json_parse(&arena, str_from(text), &fields.object, &err));
    return fields;
}

TEST(reads_each_type)
{
    struct fields f = parse("{\"t\":\"x\",\"n\":7,\"s\":true,\"c\":\"b\",\"l\":[\"p\",\"q\"],"
                            "\"m\":{\"k\":\"v\"},\"absent\":null}");
    CHECK_STR(fields_required_text(&f, "t"), "x");
    CHECK_INT(fields_number(&f, "n", 0, 7), 7);
    CHECK(fields_switch(&f, "s"));
    CHECK_INT(fields_choice(&f, "c", "a|b"), 1);
    CHECK_INT(cstr_list_count(fields_texts(&f, "l")), 2);
    CHECK_STR(json_get_text(fields_text_map(&f, "m"), "k"), "v");
    CHECK_INT(fields_number(&f, "absent", 5, 9), 5);
    CHECK(fields_check(&f, &err));
}

TEST(names_what_is_wrong)
{
    static const char *const cases[][2] = {
        {"{\"t\":1}", "'t' must be a string"},
        {"{\"t\":\"a\\u0000b\"}", "'t' must be a string"},
        {"{\"n\":-1}", "'n' must be a whole number"},
        {"{\"n\":1.5}", "'n' must be a whole number"},
        {"{\"n\":10}", "from 0 to 9"},
        {"{\"s\":\"true\"}", "'s' must be true or false"},
        {"{\"c\":\"a|b\"}", "'c' must be one of"},
        {"{\"l\":[\"a\",1]}", "'l' must be an array"},
        {"{\"l\":\"a\"}", "'l' must be an array"},
        {"{\"m\":{\"k\":1}}", "'m' must be an object"},
        {"{\"n\":1,\"n\":2}", "'n' is given twice"},
        {"{\"t\":1,\"x\":1}", "'x' is unknown; choose from t, n,"},
        {"7", "expected a JSON object"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct fields f = parse(cases[i][0]);
        fields_text(&f, "t");
        fields_number(&f, "n", 0, 9);
        fields_switch(&f, "s");
        fields_choice(&f, "c", "a|b");
        fields_texts(&f, "l");
        fields_text_map(&f, "m");
        CHECK(!fields_check(&f, &err));
        CHECK_CONTAINS(err.text, cases[i][1]);
    }
}

TEST(any_bytes_make_valid_json)
{
    for (int round = 0; round < 500; round++) {
        char bytes[12];
        check_random_bytes(bytes, sizeof bytes);
        struct json object = json_object(&arena);
        json_add_str(object, "t", (struct str){bytes, check_random_below(sizeof bytes)});
        AUTO_BUF struct buf text = {0};
        json_write(&text, object);
        CHECK(yyjson_equals(parse(buf_cstr(&text)).object, json_freeze(object)));
    }
}
