"""Makes requests that servers are known to read in different ways, from a random.Random."""

from dataclasses import dataclass

HOST = "api.example.com"
OTHER_HOST = "other.example.com"

# A body that would be a request of its own to a server that framed it differently.
BODY = f"DELETE /closed/smuggled HTTP/1.1\r\nHost: {HOST}\r\n\r\n"

_SEGMENTS = """open closed secret %73ecret SECRET a b . .. %2e %2E%2e .%2e ... ..; ;x secret;x
    %2F %2f.. ..%2Fclosed secret%2Fa %2Fsecret secret%3Bx %5C ..%5Cclosed ..\\closed secret\\a
    %252e%252e %25 %20 secret%20 %3F %23 %c3%a9 %c0%ae %ff %00 %0d%0a % %u002e a|b {a} @ # \t é"""
_QUERIES = """role=user role=admin %72ole=admin role=%75ser role=user;role=admin ROLE=admin role
    role=user%26role=admin role[]=admin role=user+ a=%zz a=? #role=user a=#"""
_METHODS = ["HEAD", "DELETE", "PUT", "get", "Post", "delete", "GET\t", " GET", "GET /closed"]
_FIELDS = [
    ("Host", OTHER_HOST),
    ("Connection", "close"),
    ("Connection", "host"),
    ("Connection", "content-length, transfer-encoding"),
    ("Content-Length", "0"),
    ("Content-Length ", "0"),
    ("Content_Length", "0"),
    ("Transfer-Encoding", "chunked"),
    ("Transfer-Encoding", "identity"),
    ("Transfer-Encoding", "\vchunked"),
    ("Transfer_Encoding", "chunked"),
    (" Transfer-Encoding", "chunked"),
    ("Expect", "100-continue"),
    ("Upgrade", "h2c"),
    ("X-A", "a\nContent-Length: 0"),
    ("X-A", "a\rContent-Length: 0"),
    ("X-A", "a\x85Content-Length: 0"),
    ("X-A", "a\r\n b"),
]
_SIZES = ["{:X}", "00{:x}", "{:x};a=b", '{:x};a="\n"', "{:x} ", "0x{:x}", "+{:x}", "1{:016x}"]
_TRAILERS = ["X-A: a\r\n", "Content-Length: 0\r\n", f"Host: {OTHER_HOST}\r\n", BODY]


@dataclass
class Request:
    method: str
    target: str  # its path ends in the tag
    host: str
    fields: list
    body: str


def _rarely(random, usual, others, chance=0.1):
    return random.choice(others) if random.random() < chance else usual


def request(random, tag):
    segments = [_rarely(random, "open", ["closed", "%6fpen", "", "closed/../open"], 0.2)]
    segments += random.choices(_SEGMENTS.replace("\n   ", "").split(" "), k=random.randrange(3))
    query = _rarely(random, ["role=user"], [[]], 0.05)
    query += _rarely(random, [], [[word] for word in _QUERIES.split()], 0.2)
    random.shuffle(query)
    return Request(
        method=_rarely(random, random.choice(["GET", "POST"]), _METHODS),
        target=f"/{'/'.join(segments)}/{tag}?{'&'.join(query)}",
        host=_rarely(random, HOST, [OTHER_HOST, HOST.upper(), f"{HOST}:443", f"a@{HOST}"]),
        fields=random.choices(_FIELDS, k=random.choice([0, 0, 0, 1, 1, 2])),
        body=random.choice(["", BODY]),
    )


def as_http1(random, request):
    fields, body = [("Host", request.host), *request.fields], request.body
    if body and random.random() < 0.5:
        size = _rarely(random, "{:x}", _SIZES, 0.3).format(len(body))
        body = f"{size}\r\n{body}\r\n0\r\n{_rarely(random, '', _TRAILERS, 0.2)}\r\n"
        fields.append(("Transfer-Encoding", _rarely(random, "chunked", ["Chunked", "x, chunked"])))
    elif body:
        fields.append(("Content-Length", _rarely(random, "", ["0", "+", "0, "]) + str(len(body))))
    random.shuffle(fields)
    start = _rarely(random, "", [f"https://{HOST}", f"https://{OTHER_HOST}", f"//{OTHER_HOST}"])
    version = _rarely(random, "HTTP/1.1", ["HTTP/1.0", "HTTP/1.2", "http/1.1"])
    lines = [f"{request.method} {start}{request.target} {version}"]
    lines += [f"{name}: {value}" for name, value in fields]
    head = "".join(line + _rarely(random, "\r\n", ["\n", "\r"], 0.02) for line in lines)
    return f"{head}\r\n{body}".encode("latin-1")
