"""A real gRPC client and server, with rules and keys applied to each call."""

import textwrap

import pytest

from rig.keys import ATTACHED, KEY, profile, provide
from rig.policies import PYTHON

DOOR = "host.openshell.internal"

SERVER = """
    import sys
    from concurrent.futures import ThreadPoolExecutor
    import grpc

    def who(_message, call):
        key = dict(call.invocation_metadata())["x-key"]
        print(key, flush=True)
        call.set_trailing_metadata([("x-echo", key)])
        return key.encode()

    server = grpc.server(ThreadPoolExecutor(4))
    methods = {
        "Who": grpc.unary_unary_rpc_method_handler(who),
        "Chat": grpc.stream_stream_rpc_method_handler(lambda messages, _: messages),
        "Fail": grpc.unary_unary_rpc_method_handler(
            lambda _, call: call.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
        ),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Open", methods)])
    pem = open(sys.argv[2], "rb").read()
    if sys.argv[1] == "tls":
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
"""

CLIENT = """
    import os, queue, sys
    import grpc

    if sys.argv[1] == "tls":
        channel = grpc.secure_channel(sys.argv[2], grpc.ssl_channel_credentials())
    else:
        channel = grpc.insecure_channel(sys.argv[2])
    key = os.environ["KEY"]
    answer, call = channel.unary_unary("/test.Open/Who").with_call(b"", metadata=[("x-key", key)])
    print(set(answer.decode()), dict(call.trailing_metadata())["x-echo"] == key)

    # Each message waits for the echo of the one before, which may end as a key begins.
    outbox = queue.Queue()
    replies = channel.stream_stream("/test.Open/Chat")(iter(outbox.get, None))
    for message in (b"hello", b"", b"sk-real", os.urandom(3 << 20), b"s"):
        outbox.put(message)
        assert next(replies) == message
    outbox.put(None)
    print(list(replies), replies.code().name)

    for method in ("/test.Open/Fail", "/test.Closed/Any"):
        try:
            channel.unary_unary(method)(b"")
        except grpc.RpcError as error:
            print(error.code().name, error.details())
"""


@pytest.mark.parametrize("transport", ["tls", "clear"])
def test_calls_are_judged_and_keyed_one_by_one(ultari, authority, transport):
    server = ultari.spawn(PYTHON, "-c", textwrap.dedent(SERVER), transport, authority.issue(DOOR))
    port = int(server.stdout.readline())
    rules = [{"allow": {"method": "POST", "path": "/test.Open/*"}}]
    endpoint = {"host": DOOR, "port": port, "protocol": "rest", "rules": rules}
    provide(ultari, document=profile() | {"endpoints": [endpoint]})
    output = ultari.python(CLIENT, transport, f"{DOOR}:{port}", flags=ATTACHED).ok()
    *passed, denied = output.strip().splitlines()
    assert passed == ["{'*'} True", "[] OK", "NOT_FOUND no such thing"]
    assert denied.startswith("PERMISSION_DENIED") and "/test.Closed/Any not permitted" in denied
    assert server.stdout.readline() == KEY + "\n"
    assert ultari.logs("DENIED POST") and len(ultari.logs("ALLOWED POST")) == 3
