/* The keys, requests and signatures are the examples that AWS publishes for S3 and IAM. */
#include "net/http1.h"
#include "providers/sigv4.h"
#include "tests/unit/check.h"

#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define BUCKET " HTTP/1.1\r\nHost: examplebucket.s3.amazonaws.com\r\n"

static const struct sigv4 for_s3 = {
    .access_key = STR_INIT("AKIAIOSFODNN7EXAMPLE"),
    .secret_key = STR_INIT("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
    .service = STR_INIT("s3"),
    .region = STR_INIT("us-east-1"),
    .payload = STR_INIT(EMPTY_HASH),
    .time = 1369353600, /* 20130524T000000Z */
};

static void check_signature(const struct sigv4 *how, const char *request, const char *expected)
{
    static struct http_head head;
    AUTO_ARENA struct arena arena = {0};
    struct err err;
    struct str text = str_from(request);
    CHECK_INT(http1_read_request(&text, 0, &head, &err), HTTP1_DONE);
    sigv4_strip(&head.fields);
    CHECK(sigv4_sign(how, &arena, &head, &err));
    CHECK_CONTAINS(http_find(&head.fields, STR("authorization"))->value, expected);
}

TEST(signs_the_s3_examples)
{
    check_signature(&for_s3,
                    "GET /test.txt" BUCKET "Range: bytes=0-9\r\nAuthorization: old\r\n"
                    "X-Amz-Date: old\r\nUser-Agent: any\r\n\r\n",
                    "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/"
                    "aws4_request, SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
                    "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    check_signature(&for_s3, "GET /?prefix=J&max-keys=2" BUCKET "\r\n",
                    "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
    struct sigv4 put = for_s3;
    put.payload = STR("44ce7dd67c959e0d3524ffac1771dfbba87d2b6b4b4e99e42034a8b803f8b072");
    check_signature(&put,
                    "PUT /test$file.text" BUCKET "Date: Fri, 24 May 2013 00:00:00 GMT\r\n"
                    "x-amz-storage-class: REDUCED_REDUNDANCY\r\n\r\n",
                    "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
}

TEST(signs_the_iam_example)
{
    struct sigv4 how = for_s3;
    how.secret_key = STR("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY");
    how.service = STR("iam");
    how.time = 1440938160; /* 20150830T123600Z */
    check_signature(&how,
                    "GET /?Action=ListUsers&Version=2010-05-08 HTTP/1.1\r\n"
                    "Host: iam.amazonaws.com\r\n"
                    "Content-Type: application/x-www-form-urlencoded;   charset=utf-8\r\n\r\n",
                    "SignedHeaders=content-type;host;x-amz-date, "
                    "Signature=5d672d79c15b13162d9279b0855cfba6789a8edb4c82c400e06b5924a6f2b5d7");
}

TEST(a_label_of_two_dashes_is_not_read_past_its_end)
{
    const char label[] = {'-', '-'};
    CHECK_STR(sigv4_region((struct str){label, sizeof label}, STR("")), "us-east-1");
}

TEST(finds_the_region)
{
    static const char *const cases[][2] = {
        {"sqs.eu-west-1.amazonaws.com", "eu-west-1"},
        {"us-west-1.s3.us-gov-east-1.amazonaws.com", "us-gov-east-1"},
        {"us-west-1.s3.amazonaws.com", "us-east-1"},
        {"b.s3-us-west-2.amazonaws.com", "us-west-2"},
        {"search.eu-north-1.es.amazonaws.com", "eu-north-1"},
        {"s3.cn-north-1.amazonaws.com.cn", "cn-north-1"},
        {"lambda.ap-south-1.api.aws", "ap-south-1"},
        {"iam.amazonaws.com", "us-east-1"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_STR(sigv4_region(str_from(cases[i][0]), STR("")), cases[i][1]);
    CHECK_STR(sigv4_region(STR("store.test"), STR("X Credential=K/2020/auto/s3/aws4_request")),
              "auto");
}
