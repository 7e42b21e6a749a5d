import base64
import email.utils
import gzip
import hashlib
import json
import ssl
import time

import certifi
import pytest
import trustme

from skillhost import Resolver, SourceError
from support.skills import codes, names

from .servers import INDEX, SCHEMA, library, skill, status, tarred


@pytest.mark.parametrize("suffix", ["", "/", INDEX, "/.well-known/agent-skills/"])
def test_spellings(site, suffix):
    assert names(Resolver(site.publish(library("alpha")) + suffix, scopes=()).skills()) == ["alpha"]


def test_a_lone_skill_file(site):
    site.pages["/main/alpha/SKILL.md"] = skill("alpha")["SKILL.md"]
    assert names(Resolver(f"{site.url}/main/alpha/SKILL.md", scopes=(), strict=True).skills()) == ["alpha"]


def test_only_chosen_and_changed_skills_are_downloaded(site):
    resolver = Resolver(site.publish(library("alpha", "beta", "gamma")) + "#exclude=gamma")
    assert sorted(site.asked()) == [INDEX, "/alpha.md", "/beta.md"]
    site.publish(library("alpha", "gamma", beta="New."))
    assert resolver.refresh().changed == ["beta"]
    assert site.asked() == [INDEX, "/beta.md"]


@pytest.mark.parametrize(
    ("headers", "asks", "conditional"),
    [
        ({}, 1, True),
        ({"Cache-Control": "public, max-age=600"}, 0, None),
        ({"Cache-Control": "max-age=600", "Age": "700"}, 1, True),
        ({"Cache-Control": "max-age=600, no-cache"}, 1, True),
        ({"Cache-Control": "no-store"}, 1, False),
        ({"Expires": email.utils.formatdate(time.time() + 3600, usegmt=True)}, 0, None),
        ({"Expires": "0"}, 1, True),
    ],
)
def test_cache_headers(site, headers, asks, conditional):
    site.headers = headers
    resolver = Resolver(site.publish(library("alpha")), scopes=())
    site.asked()
    assert not resolver.refresh()
    assert names(Resolver(site.url, scopes=()).skills()) == ["alpha"]
    assert ["If-None-Match" in request.headers for request in site.requests] == [conditional] * 2 * asks


def test_last_modified_is_sent_back(site):
    site.headers = {"Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
    Resolver(site.publish(library("alpha"))).refresh()
    assert site.requests[-1].headers["If-Modified-Since"] == site.headers["Last-Modified"]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (None, "no index of skills"),
        (b"<html>", "not JSON"),
        (b"[]", 'needs a list "skills"'),
        (json.dumps({"$schema": SCHEMA.replace("0.2", "9.0"), "skills": []}).encode(), "this release reads"),
    ],
)
def test_a_bad_index(site, index, message):
    site.pages = {INDEX: index} if index else {}
    with pytest.raises(SourceError, match=message):
        Resolver(site.url)


@pytest.mark.parametrize(
    ("fields", "code", "message"),
    [
        ({"type": "hologram"}, "left-out", "unknown"),
        ({"digest": None}, "fetch-failed", "needs a url and a digest"),
        ({"url": "/gone.md"}, "fetch-failed", "404"),
        ({"url": "http://["}, "fetch-failed", "URL"),
        ({"url": "file:///nowhere/SKILL.md"}, "fetch-failed", "not an HTTPS URL"),
        ({"name": "../beta"}, "fetch-failed", "cannot be used as a folder name"),
    ],
)
def test_a_bad_entry_spares_the_rest(site, fields, code, message):
    resolver = Resolver(site.publish(library("alpha", "beta"), beta=fields), scopes=())
    assert (names(resolver.skills()), codes(resolver)) == (["alpha"], [code])
    assert message in resolver.diagnostics[0].message


def test_credentials_stay_with_their_origin(site, new_site):
    other = new_site()
    other.publish(library("alpha", "beta"))
    site.publish(library("alpha", "beta"), beta={"url": f"{other.url}/beta.md"})
    site.pages |= {"/alpha.md": status(302, Location="/moved"), "/moved": status(307, Location=f"{other.url}/alpha.md")}
    assert len(Resolver(site.url.replace("://", "://me:p%40ss@") + "?key=k3y", scopes=()).skills()) == 2
    expected = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert [request.headers.get("Authorization") for request in site.requests] == [expected] * 3
    assert [request.headers.get("Authorization") for request in other.requests] == [None] * 2
    assert "k3y" not in str(other.requests)


@pytest.mark.parametrize(("entry", "sent"), [("machine 127.0.0.1", True), ("default", False)])
def test_netrc(site, home, entry, sent):
    (home / ".netrc").write_text(f"{entry} login me password s3cret\n")
    (home / ".netrc").chmod(0o600)
    Resolver(site.publish(library("alpha")))
    assert {"Authorization" in request.headers for request in site.requests} == {sent}


def test_two_tokens_never_share_a_listing(site):
    site.headers = {"Cache-Control": "max-age=600"}
    Resolver(site.publish(library("alpha")) + "?tenant=one")
    assert names(Resolver(site.publish(library("beta")) + "?tenant=two", scopes=()).skills()) == ["beta"]


def test_plain_http_is_for_loopback_alone(site, new_site, monkeypatch):
    proxy = new_site()  # whatever slipped through would end here
    monkeypatch.setenv("http_proxy", proxy.url)
    site.pages[INDEX] = status(302, Location="http://skills.invalid/index.json")
    for source in ("http://skills.invalid", "git+http://skills.invalid/a.git", "http://127.0.0.1.invalid", site.url):
        with pytest.raises(SourceError, match="Use HTTPS"):
            Resolver(source)
    assert proxy.requests == []


def test_endless_redirects(site):
    site.pages[INDEX] = status(302, Location=INDEX)
    with pytest.raises(SourceError, match="more than 5 redirects"):
        Resolver(site.url)


def test_certificates_are_checked(new_site, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    url = new_site(tls).publish(library("alpha"))
    with pytest.raises(SourceError, match="certificate verify failed"):
        Resolver(url)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert names(Resolver(url, scopes=()).skills()) == ["alpha"]


def test_an_oversized_download_is_refused_unread(site):
    site.pages["/big.zip"] = status(200, Content_Length=1 << 40)
    with pytest.raises(SourceError, match="over the limit"):
        Resolver(f"{site.url}/big.zip")


def test_a_python_without_root_certificates_uses_certifis(new_site, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setattr(certifi, "where", lambda: str(tmp_path / "authority.pem"))
    nowhere = ssl.get_default_verify_paths()._replace(cafile=None, capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: nowhere)
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *arguments: None)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert names(Resolver(new_site(tls).publish(library("alpha")), scopes=()).skills()) == ["alpha"]


@pytest.mark.parametrize("answer", [status(403), b"\n<!doctype html><title>App</title>"])
def test_the_first_drafts_index_is_tried_after_any_way_of_saying_no(site, answer):
    index = json.dumps({"skills": [{"name": "alpha", "files": ["SKILL.md"]}]}).encode()
    site.otherwise = answer
    site.pages = {
        "/.well-known/skills/index.json": index,
        "/.well-known/skills/alpha/SKILL.md": skill("alpha")["SKILL.md"],
    }
    assert names(Resolver(site.url, scopes=()).skills()) == ["alpha"]


def test_files_that_were_stored_compressed(site):
    archive = tarred(skill("beta"))
    entry = {"type": "archive", "url": "/beta.tar.gz", "digest": f"sha256:{hashlib.sha256(archive).hexdigest()}"}
    site.publish(library("alpha", "beta"), beta=entry)
    site.pages = {path: gzip.compress(data) for path, data in site.pages.items()} | {"/beta.tar.gz": archive}
    site.headers = {"Content-Encoding": "gzip"}
    assert names(Resolver(site.url, scopes=()).skills()) == ["alpha", "beta"]
    site.pages[INDEX] = gzip.compress(b" " * (17 << 20))
    with pytest.raises(SourceError, match="over the limit"):
        Resolver(f"{site.url}{INDEX}")
