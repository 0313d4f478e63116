"""The Lua host, as a profile's author meets it."""

import base64
import hashlib
import hmac
import json
import os
import re

import pytest


def attempt(ultari, body, keys="", function="verify"):
    """Tests a profile whose function has `body` from line 5 on."""
    (ultari.work / "p.lua").write_text(
        'return { id = "p", display_name = "P",\n'
        '  credentials = { { name = "key", env_vars = { "KEY" } } },\n'
        f"  {keys}\n"
        f"  {function} = function(ctx)\n{body}\nend }}\n"
    )
    return ultari.call("profile", "test", "-f", "p.lua")


def failure(result):
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stdout + result.stderr


def evaluate(ultari, expression):
    output = attempt(ultari, f"return {{ query = {expression} }}", function="sign").ok()
    return json.loads(re.search("sign: (.*)", output)[1])["query"]


def test_a_script_has_only_harmless_globals(ultari):
    names = evaluate(
        ultari,
        "(function() local names = {} for name in pairs(_G) do names[#names + 1] = name end"
        " return table.concat(names, ' ') .. ' ' .. tostring(string.dump) end)()",
    )
    assert set(names.split()) == set(
        "_G _VERSION assert error getmetatable ipairs math next pairs pcall rawequal rawget rawlen "
        "rawset select setmetatable string table tonumber tostring type ultari utf8 xpcall "
        "nil".split()
    )


@pytest.mark.parametrize(
    "body, message",
    [
        ("while true do end", "time budget"),
        ("while true do pcall(function() while true do end end) end", "time budget"),
        ('local _ = ("a"):rep(300):find(("a*"):rep(30) .. "b")', "time budget"),
        ('local _ = ("x"):rep(1 << 30)', "memory budget"),
        ('local t = {} while true do t[#t + 1] = ("x"):rep(1 << 22) end', "budget"),
        ('pcall(string.rep, "x", 1 << 30) return true', "memory budget"),
        ("local function f() return 1 + f() end f()", "stack overflow|budget"),
        ("local t = {} t.t = t return t", "holds itself"),
        ("setmetatable({}, { __gc = error })", "no finalizers"),
        ("io.open('p.lua')", "global 'io'"),
        ("error({})", "not text"),
        ("error('no', 0)", "no$"),
        ("ultari.json.decode('{')", "invalid JSON"),
        ("ultari.env('KEY')", "field 'env'"),
    ],
)
def test_a_failure_names_its_file_and_line(ultari, body, message):
    assert re.search(f"verify: p.lua:5: .*({message})", failure(attempt(ultari, body)), re.M)


def test_garbage_does_not_count_against_the_budget(ultari):
    attempt(ultari, 'for _ = 1, 5 do local _ = ("x"):rep(1024):rep(15 << 10) end return true').ok()


@pytest.mark.parametrize(
    "source, message",
    [
        ("\x1bLua", "binary chunk"),
        ("\nreturn {", "p.lua:2: "),
        ("local _ = 1", "returned no table"),
        ('return { id = "p", display_name = "P",\nendpoints = {\n{ host = "a b" } } }', "p.lua:3:"),
        ('return { id = "p", display_name = "P", sing = function() end }', "no function 'sing'"),
        ('return { id = "p", "stray" }', "mixes names with list items"),
    ],
)
def test_a_script_that_does_not_load(ultari, source, message):
    (ultari.work / "p.lua").write_text(source)
    assert message in failure(ultari.call("profile", "lint", "-f", "p.lua"))


def test_the_library_agrees_with_python(ultari):
    data = bytes(range(256)) + b"?"
    text = '"' + "".join(f"\\{byte}" for byte in data) + '"'
    for expression, expected in {
        f"ultari.base64.encode({text})": base64.b64encode(data).decode(),
        f"ultari.base64url.encode({text})": base64.urlsafe_b64encode(data).decode().rstrip("="),
        f"ultari.hex.encode(ultari.sha256({text}))": hashlib.sha256(data).hexdigest(),
        f"ultari.hex.encode(ultari.hmac_sha256({text}, 'm'))": hmac.new(
            data, b"m", "sha256"
        ).hexdigest(),
        "ultari.url.encode('a b/é~')": "a%20b%2F%C3%A9~",
        "ultari.date('%Y%m%dT%H%M%SZ', 86461)": "19700102T000101Z",
        "ultari.json.encode(ultari.json.decode([[{\"b\":[1,2.5,true],\"a\":\"\\n\"}]]))": (
            '{"a":"\\u000a","b":[1,2.5,true]}'
        ),
        "tostring(ultari.random(16) ~= ultari.random(16) and ultari.time() > 1e9)": "true",
        r'"\0\n\200\255"': "\0\nÈÿ",
    }.items():
        assert evaluate(ultari, expression) == expected


DECLARED = """capabilities = { env = { "A" }, files = { "~/a" }, hosts = { "a.example.com" },\
commands = { { "pass", "show", "*" } } },"""


@pytest.mark.parametrize(
    "function, allowed, refused",
    [
        ("discover", "ultari.env('A')", "ultari.env('B')"),
        ("discover", "ultari.read('~/a')", "ultari.read('~/a/../b')"),
        ("discover", "ultari.run{'pass', 'show', 'a'}", "ultari.run{'pass', 'rm', 'a'}"),
        ("discover", "ultari.run{'pass', 'show', 'b'}", "ultari.run{'pass', 'show', '--clip'}"),
        (
            "verify",
            "ultari.https{url='https://A.example.com/'}",
            "ultari.https{url='https://b.example.com'}",
        ),
        (
            "verify",
            "ultari.https{url='https://a.example.com:443'}",
            "ultari.https{url='https://a.example.com:8'}",
        ),
    ],
)
def test_only_what_is_declared_is_served(ultari, function, allowed, refused):
    end = " return true" if function == "verify" else ""
    attempt(ultari, allowed + end, DECLARED, function).ok()
    output = failure(attempt(ultari, refused + end, DECLARED, function))
    assert re.search("p.lua:5: .* is not declared; add it to capabilities", output)


def test_an_error_does_not_show_the_key(ultari):
    output = failure(attempt(ultari, "error('bad ' .. ctx.credentials.key)"))
    assert "bad [CREDENTIAL]" in output and "made-up-key" not in output


TOKEN, KEY = "tok_Zq7-fetchedByTheScript", "wJalrXUtnFEMI/K7MDENG+bPxRfiCY"
CODES = ["InvalidAuthenticationToken", "unsupported_country_region_territory"]
DOCUMENT = json.dumps({"errors": CODES, "token": TOKEN, "key": KEY})
REDACTED = DOCUMENT.replace(TOKEN, "[CREDENTIAL]").replace(KEY, "[CREDENTIAL]")
SOURCES = (
    'capabilities = { hosts = { "a.example.com" }, files = { "~/auth.json" } }, test = { '
    f"files = {{ ['~/auth.json'] = '{DOCUMENT}' }}, "
    f"responses = {{ ['https://a.example.com/'] = {{ body = '{DOCUMENT}' }} }} }},"
)
FETCHED = "ultari.https{url='https://a.example.com/'}.body"
PICKED = f"ultari.json.decode({FETCHED}).token"
READ = "ultari.read('~/auth.json')"


@pytest.mark.parametrize(
    "function, body, shown",
    [
        ("verify", f"error({FETCHED})", REDACTED),
        ("verify", f"return false, {FETCHED}", REDACTED),
        ("verify", f"error('t=' .. {PICKED}:sub(3))", "t=[CREDENTIAL]"),
        ("verify", f"error('Bearer_' .. {PICKED} .. '-expired')", "p.lua:5: [CREDENTIAL]\n"),
        ("discover", f"error(ultari.json.decode({READ}).token .. '.')", "[CREDENTIAL]."),
        ("verify", f"error({FETCHED} and 'its-own-words-of-2027')", "its-own-words-of-2027"),
    ],
)
def test_an_error_does_not_show_a_token_that_the_script_found(ultari, function, body, shown):
    output = failure(attempt(ultari, body, SOURCES, function))
    assert shown in output and "fetchedByTheScript" not in output


@pytest.mark.parametrize(
    "token, sent",
    [
        ("Zq7fetchedByScr9", None),
        ("0123456789abcdef", None),
        ("wJalrXUtnFEMI/K7MDENGbPxRfiCY/EXAMPLE", r"wJalrXUtnFEMI\\/K7MDENGbPxRfiCY\\/EXAMPLE"),
        ("wJalrXUtn+FEMIK7MDEN+GbPxRfiCY", r"wJalrXUtn\\u002BFEMIK7MDEN\\u002BGbPxRfiCY"),
    ],
)
@pytest.mark.parametrize("padding", range(5))
def test_a_token_is_found_anywhere_in_a_path(ultari, token, sent, padding):
    path = f"/v1/organizations/current/tokens/{'x' * padding}"
    body = f"error('POST /v1/chat/completions, {path}' .. {PICKED} .. '/introspect')"
    sources = SOURCES.replace(TOKEN, sent or token).replace(CODES[0], "/v1/chat/completions")
    output = failure(attempt(ultari, body, sources.replace(KEY, "")))
    assert "POST /v1/chat/completions, " in output and "[CREDENTIAL]" in output
    assert token[:8] not in output and token[-8:] not in output


def test_a_key_is_taken_out_whole_where_its_start_looks_like_a_token(ultari):
    keys = 'test = { credentials = { key = "AKID1234567890:hunter2secret" } },'
    output = failure(attempt(ultari, "error('GET /v1/keys/' .. ctx.credentials.key)", keys))
    assert "GET /v1/keys/[CREDENTIAL]\n" in output


def test_a_huge_error_is_cut_short_without_much_work(ultari):
    def seconds():
        return sum(os.times()[2:4])

    before = seconds()
    output = failure(attempt(ultari, "error(('a/'):rep(1 << 20))"))
    assert "a/a/" in output and len(output) < 1000 and seconds() - before < 2


def test_an_error_names_its_file_though_a_response_does_too(ultari):
    name = "acme-oauth2-internal"
    attempt(ultari, f"error({FETCHED})", SOURCES.replace(TOKEN, name))
    (ultari.work / "p.lua").rename(ultari.work / f"{name}.lua")
    assert f"{name}.lua:5: " in failure(ultari.call("profile", "test", "-f", f"{name}.lua"))


@pytest.mark.parametrize(
    "function, body",
    [
        ("verify", ""),
        ("verify", "return 'yes'"),
        ("sign", ""),
        ("sign", "return { headers = { a = 1 } }"),
        ("discover", "return { PATH = 'x' }"),
    ],
)
def test_a_result_of_the_wrong_shape_fails(ultari, function, body):
    assert f"{function} must return" in failure(attempt(ultari, body, function=function))


def test_refresh_gets_the_mocks_answer(ultari):
    (ultari.work / "p.lua").write_text("""
        local url = "https://auth.example.com/token"
        return { id = "p", display_name = "P", capabilities = { hosts = { "auth.example.com" } },
          credentials = { { name = "token", env_vars = { "TOKEN" },
            refresh = { strategy = "script", material = { { name = "secret" } } } } },
          test = { responses = { [url] = { status = 201, body = '{"t": "new"}' } } },
          placeholder = function(ctx) return ctx.credential .. "-{token}" end,
          refresh = function(ctx)
            local reply = ultari.https{ method = "POST", url = url, body = ctx.material.secret }
            return { value = ultari.json.decode(reply.body).t, expires_in = reply.status }
          end }""")
    output = ultari.call("profile", "test", "p.lua").ok()
    assert '{"expires_in":201,"value":"new"}\n    POST https://auth.example.com/token' in output
    assert "placeholder of token: token-{token}" in output
