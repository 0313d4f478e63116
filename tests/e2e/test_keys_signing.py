"""Requests that the proxy signs: for AWS, with botocore as client and as judge, and in Lua."""

import hashlib
import hmac
import json
import re

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from rig.keys import ATTACHED, HOST, KEY, provide
from rig.policies import CURL

AWS = {
    "AWS_ACCESS_KEY_ID": "AKIAMADEUP0123456789",
    "AWS_SECRET_ACCESS_KEY": "made/up+secret0123456789abcdefghijklmnop",
    "AWS_SESSION_TOKEN": "made/up+session==",
}
S3 = "s3.eu-west-1.amazonaws.com"
CLIENT = """
    import botocore.config, botocore.session
    def client(service, **s3):
        config = botocore.config.Config(s3=s3, retries={"max_attempts": 0})
        return botocore.session.Session().create_client(service, "eu-west-1", config=config)
"""


def provide_aws(ultari, host, service, mode="sigv4"):
    signing = {"host": host, "credential_signing": mode, "signing_service": service}
    provide(ultari, AWS, endpoint=signing)


def check_signature(request, service):
    """Returns what the request says of its payload."""
    authorization = request.headers["Authorization"]
    scope, names, signature = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\S+), SignedHeaders=(\S+), Signature=(\w+)", authorization
    ).groups()
    stamp = request.headers["X-Amz-Date"]
    assert scope == f"{AWS['AWS_ACCESS_KEY_ID']}/{stamp[:8]}/eu-west-1/{service}/aws4_request"
    assert request.headers["X-Amz-Security-Token"] == AWS["AWS_SESSION_TOKEN"]
    headers = {name: request.headers[name] for name in names.split(";")}
    url = f"https://{request.host}{request.target}"
    again = AWSRequest(request.method, url, headers, request.body)
    again.context["timestamp"] = stamp
    kind = S3SigV4Auth if service == "s3" else SigV4Auth
    judge = kind(Credentials(*AWS.values()), service, "eu-west-1")
    text = judge.string_to_sign(again, judge.canonical_request(again))
    assert signature == judge.signature(text, again)
    return request.headers["X-Amz-Content-Sha256"]


@pytest.mark.parametrize(
    "mode, client_hashes, hashed",
    [
        ("sigv4", True, True),
        ("sigv4", False, False),
        ("sigv4:body", False, True),
        ("sigv4:no_body", True, False),
    ],
)
def test_an_upload_is_signed_again(ultari, origin, mode, client_hashes, hashed):
    provide_aws(ultari, S3, "s3", mode)
    origin.serve("/", "")
    code = f"""
    s3 = client("s3", addressing_style="path", payload_signing_enabled={client_hashes})
    s3.put_object(Bucket="b", Key="a b/ü+$.txt", Body=b"x" * 300_000, Metadata={{"k": "a  b"}})
    s3.get_object(Bucket="b", Key="k", VersionId="1 +/=", ResponseContentType="a/b")
    """
    ultari.python(CLIENT + code, flags=ATTACHED).ok()
    put, get = origin.requests
    assert put.body == b"x" * 300_000
    digest = hashlib.sha256(put.body).hexdigest()
    assert check_signature(put, "s3") == (digest if hashed else "UNSIGNED-PAYLOAD")
    check_signature(get, "s3")


def test_an_upload_with_a_trailing_checksum_keeps_its_framing(ultari, origin):
    provide_aws(ultari, S3, "s3")
    origin.serve("/", "")
    code = '    client("s3", addressing_style="path").put_object(%s, ChecksumAlgorithm="CRC32")'
    ultari.python(CLIENT + code % 'Bucket="b", Key="k", Body=b"hello"', flags=ATTACHED).ok()
    assert check_signature(origin.requests[0], "s3") == "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    assert origin.requests[0].body.startswith(b"5\r\nhello\r\n0\r\nx-amz-checksum-crc32:")


def test_other_services_escape_the_path_twice(ultari, origin):
    provide_aws(ultari, "lambda.eu-west-1.amazonaws.com", "lambda")
    origin.serve("/", {})
    code = '    client("lambda").invoke(FunctionName="arn:aws:f", Qualifier="$A", Payload=b"{}")'
    ultari.python(CLIENT + code, flags=ATTACHED).ok()
    assert "%3A" in origin.requests[0].path
    check_signature(origin.requests[0], "lambda")


@pytest.mark.parametrize(
    "header, error",
    [
        ("X-Amz-Meta-Kept: $AWS_SECRET_ACCESS_KEY", "credential_endpoint_mismatch"),
        ("X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "credential_injection_failed"),
    ],
)
def test_what_cannot_be_signed_safely_is_refused(ultari, origin, header, error):
    provide_aws(ultari, S3, "s3")
    answer = ultari.sh(f'curl -sS -d x -H "{header}" https://{S3}/b/k', flags=ATTACHED).ok()
    assert json.loads(answer)["error"] == error
    assert origin.seen == []


SIGNER = f"""return {{
  id = "acme", display_name = "Acme", sign_body = true,
  credentials = {{ {{ name = "key", env_vars = {{ "KEY" }} }} }},
  endpoints = {{ {{ host = "{HOST}", port = 443, protocol = "rest", access = "full" }} }},
  binaries = {{ "{CURL}" }},
  sign = function(ctx)
    local request = ctx.request
    if request.path == "/fail" then error(ctx.credentials.key:reverse()) end
    while request.path == "/spin" do end
    if request.path == "/split" then return {{ headers = {{ a = "1\\r\\nb: 2" }} }} end
    local text = request.method .. request.path .. request.headers["x-nonce"] .. request.body
    local mac = ultari.hex.encode(ultari.hmac_sha256(ctx.credentials.key, text))
    return {{ headers = {{ authorization = mac }}, query = request.query .. "&signed=1" }}
  end,
}}"""
SIGNED = 'curl -sS -H "X-Nonce: n" -H "Authorization: $KEY" -d body'


def test_a_script_signs_each_request(ultari, origin):
    provide(ultari, document=SIGNER)
    script = f"{SIGNED} -f -Z --parallel-immediate 'https://{HOST}/[1-40]?a=b'"
    ultari.sh(script, flags=ATTACHED).ok()
    assert len(origin.requests) == 40
    for request in origin.requests:
        mac = hmac.digest(KEY.encode(), f"POST{request.path}nbody".encode(), "sha256")
        assert request.headers["Authorization"] == mac.hex()
        assert (request.query, request.body) == ("a=b&signed=1", b"body")


@pytest.mark.parametrize("path", ["/fail", "/spin", "/split"])
def test_a_failing_script_sends_nothing(ultari, origin, path):
    provide(ultari, document=SIGNER)
    script = f"{SIGNED} https://{HOST}{path}; {SIGNED} -f -o /dev/null https://{HOST}/next"
    answer = ultari.sh(script, flags=ATTACHED).ok()
    assert json.loads(answer)["error"] == "credential_injection_failed"
    assert KEY[::-1] not in answer + "".join(ultari.logs())
    assert [request.path for request in origin.requests] == ["/next"]


def test_a_signing_key_is_never_swapped_in(ultari, origin):
    provide(ultari, document=SIGNER)
    answer = ultari.sh(f'{SIGNED} -H "X-Kept: $KEY" https://{HOST}/', flags=ATTACHED).ok()
    assert json.loads(answer)["error"] == "credential_endpoint_mismatch"
    assert origin.seen == []
