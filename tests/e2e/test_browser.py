"""Headless Chromium in the fence, driven by Playwright."""

import pytest

from rig import layout
from rig.policies import READ_ONLY, allow, files, program

SCRIPT = """
(async () => {
  const { chromium } = require(process.argv[1]);
  const browser = await chromium.launch({
    executablePath: process.argv[2],
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking"],
  });
  const page = await browser.newPage();
  await page.goto("https://docs.example.com/page");
  console.log(await page.title());
  await page.screenshot({ path: "page.png" });
  await page.goto("https://other.example.com/").catch((error) => console.log(error.message));
  await browser.close();
})();
"""


@pytest.mark.slow
def test_chromium_loads_an_allowed_page_with_certificate_checks_on(ultari, origin):
    origin.serve("/page", "<title>Inside</title>", headers={"Content-Type": "text/html"})
    node, playwright = program("node"), layout.CLIENTS / "node_modules/playwright-core"
    policy = files([layout.CLIENTS], **allow("docs.example.com", binary=node, **READ_ONLY))
    lines = ultari.run(node, "-e", SCRIPT, playwright, program("chromium"), policy=policy).ok()
    assert lines.startswith("Inside\n") and "net::ERR_" in lines
    assert (ultari.work / "page.png").read_bytes().startswith(b"\x89PNG")
    assert {request.host for request in origin.requests} == {"docs.example.com"}


def test_the_nss_store_is_a_sound_database(ultari):
    code = """
        import os, sqlite3
        store = sqlite3.connect(os.path.expanduser("~/.pki/nssdb/cert9.db"))
        print(*store.execute("pragma integrity_check").fetchone())
        print(*store.execute("select count(*) from nssPublic").fetchone())"""
    assert ultari.python(code).ok() == "ok\n2\n"
