"""Parsing source strings, in the forms that pip, `npx skills` and browsers use."""

import os
import re
from urllib.parse import parse_qs, unquote, urlsplit

import attrs

from skillhost import SourceError
from skillhost_remote.address import Address, require_encryption, without_secrets

ARCHIVE_SUFFIXES = (".skill", ".zip", ".tar.gz", ".tgz")

_URL = re.compile(r"([A-Za-z][\w+.-]+)://")
_FORGE = re.compile(r"(github|gitlab):([\w.-]+/[^@]+?)/?(?:@(.+))?")
_SCP = re.compile(r"(?:git\+)?(git@\w[\w.-]*:[^@]+)(?:@(.+))?")
_GITHUB_PAGE = re.compile(r"(/[^/]+/[^/]+)(?:/(?:tree|blob)/(.+))?")
_GITLAB_PAGE = re.compile(r"(/.+?)/-/(?:tree|blob)/(.+)")
_DOT_GIT = re.compile(r"\.git(@.+)?$")
_GIT_SCHEMES = ("https", "http", "ssh", "git", "file")
_COMMON_STORES = ("s3", "gs", "gcs", "az", "abfs")
_BAD_REF = re.compile(r"^[-+/]|[\x00-\x1f\x7f~^:?*\[\\]|\.\.|@\{")


def parse(text: str, folder: str | os.PathLike[str] = ".") -> Address | None:
    """Parse a source string, or return None if it is not a remote one. A relative path starts at `folder`.

    Raises `SourceError` for a remote source string that is malformed.
    """
    if _URL.match(text.lstrip()) or text.startswith(("github:", "gitlab:", "git@", "git+git@")):
        base, _, fragment = text.strip().partition("#")
        address = _forge(base) or _scp(base) or _url(base)
    else:
        # A file's name may have a # of its own.
        base, _, fragment = (text, "", "") if text.lower().endswith(ARCHIVE_SUFFIXES) else text.rpartition("#")
        address = _local_archive(base, folder)
    return address and _checked(_with_fragment(address, fragment))


def _local_archive(path: str, folder: str | os.PathLike[str]) -> Address | None:
    full = os.path.abspath(os.path.join(folder, os.path.expanduser(path)))
    is_archive = path.lower().endswith(ARCHIVE_SUFFIXES) and not os.path.isdir(full)
    has_scheme = re.match(r"[\w+.-]{2,}:", path)
    return Address(kind="file", url=full, base=path) if is_archive and not has_scheme else None


def _forge(base: str) -> Address | None:
    """Parse `github:owner/repo/path@skill`. As in `npx skills`, the part after @ is a skill and not a ref."""
    if not base.startswith(("github:", "gitlab:")):
        return None
    if not (found := _FORGE.fullmatch(base)):
        raise SourceError("Write github:OWNER/REPOSITORY or gitlab:GROUP/REPOSITORY.")
    forge, path, skill = found.groups()
    parts = path.split("/")
    depth = 2 if forge == "github" else len(parts)  # GitLab's groups nest
    return Address(
        kind="git",
        url=f"https://{forge}.com/{'/'.join(parts[:depth])}",
        base=f"{forge}:{path}",
        subdirectory="/".join(parts[depth:]),
        included=frozenset([skill] if skill else []),
    )


def _scp(base: str) -> Address | None:
    """Parse `git@host:owner/repo.git@ref`."""
    if not (found := _SCP.fullmatch(base)):
        return None
    url, ref = found.groups()
    return Address(kind="git", url=url, base=base, ref=ref or "")


def _url(base: str) -> Address | None:
    if not (found := _URL.match(base)):
        return None
    scheme = found[1].lower()
    transport = scheme.removeprefix("git+")
    if scheme.startswith("git+") and transport not in _GIT_SCHEMES:
        raise SourceError(f"Git sources use git+https, git+ssh or git+file, not {scheme}.")
    if transport not in _GIT_SCHEMES and not _is_object_store(scheme):
        return None
    url = transport + base[len(scheme) :]
    _check_url(url, needs_host=transport in ("https", "http", "ssh", "git"))
    if scheme in ("https", "http"):
        return _web(url)
    if scheme.startswith("git+") or scheme in ("ssh", "git") or (scheme == "file" and _DOT_GIT.search(url)):
        return _repository(url, without_secrets(base))
    if "::" in re.sub(r"\[.*?\]", "", url):
        raise SourceError("Chained fsspec URLs, with ::, are not supported.")
    return Address(kind="bucket", url=url, base=without_secrets(url))


def _is_object_store(scheme: str) -> bool:
    if scheme in _COMMON_STORES:
        return True
    import fsspec  # type: ignore[import-untyped]

    return scheme in fsspec.available_protocols() or scheme in fsspec.registry


def _check_url(url: str, *, needs_host: bool) -> None:
    """Refuse a malformed URL. The message leaves it out, since one cannot tell where its password ends."""
    try:
        parts = urlsplit(url)
        valid = url.isprintable() and parts.port != 0 and not parts.netloc.startswith("-")
        valid = valid and (bool(parts.hostname) or not needs_host)
    except ValueError:
        valid = False
    if not valid:
        raise SourceError("A source's URL is malformed. In a password, write / as %2F, # as %23 and ? as %3F.")
    require_encryption(url)


def _repository(url: str, public_base: str) -> Address:
    """Parse a git URL as pip writes it, in which the last @ of the path starts the ref."""
    path = urlsplit(url).path
    ref = path.rpartition("@")[2] if "@" in path else ""
    return Address(kind="git", url=url.replace(path, path.removesuffix(f"@{ref}")), base=public_base, ref=unquote(ref))


def _web(url: str) -> Address:
    """Tell from an HTTP URL whether it is a repository, a single file or a site."""
    parts = urlsplit(url)
    public_base = without_secrets(url)
    site = f"{parts.scheme}://{parts.netloc}"
    path = parts.path.rstrip("/")
    host = (parts.hostname or "").removeprefix("www.")
    if _DOT_GIT.search(path):
        return _repository(site + path, public_base)
    if path.lower().endswith((*ARCHIVE_SUFFIXES, "/skill.md")) and "/blob/" not in path:
        return Address(kind="download", url=url, base=public_base)
    if page := _GITLAB_PAGE.fullmatch(path) or (host == "github.com" and _GITHUB_PAGE.fullmatch(path)):
        repository, ref_and_path = page.groups()
        ref = re.sub(r"(?i)/skill\.md$", "", unquote(ref_and_path or ""))
        return Address(kind="git", url=site + repository, base=public_base, ref=ref, ref_has_path=bool(ref))
    if "/_git/" in path:
        return _azure_repository(site + path, parts.query)
    if host == "gitlab.com":
        return Address(kind="git", url=site + path, base=public_base)
    return Address(kind="download" if host == "codeload.github.com" else "site", url=url, base=public_base)


def _azure_repository(url: str, query: str) -> Address:
    """Parse an Azure Repos URL. The folder is in `path`, and the ref in `version`, after two letters for its kind."""
    fields = {key: values[0] for key, values in parse_qs(query).items()}
    kept = "&".join(part for part in query.split("&") if part.startswith(("path=", "version=")))
    public_base = f"{without_secrets(url)}?{kept}".removesuffix("?")
    ref = fields.get("version", "")[2:]
    subdirectory = fields.get("path", "")
    return Address(kind="git", url=url, base=public_base, ref=ref, subdirectory=subdirectory)


def _with_fragment(address: Address, fragment: str) -> Address:
    """Apply what follows the # of a source string."""
    for part in filter(None, fragment.split("&")):
        key, equals, value = (unquote(piece) for piece in part.partition("="))
        if key == "egg" or (not equals and (address.ref_has_path or key == "readme")):
            continue  # pip's name for a package, or a heading in the browser
        if key == "skill" and value:
            address = address.including([value])
        elif key == "exclude" and value:
            address = attrs.evolve(address, excluded=address.excluded | {value})
        elif key == "subdirectory" and address.kind != "site" and not address.ref_has_path:
            address = attrs.evolve(address, subdirectory=value, fragment=(*address.fragment, part))
        elif not equals and address.kind == "git" and not address.ref:
            ref, _, skill = part.partition("@")
            address = address.including([unquote(skill)] if skill else [])
            address = attrs.evolve(address, ref=unquote(ref), fragment=(*address.fragment, ref))
        else:
            raise SourceError(
                f"The part after # in {address.base} is not understood. Write skill=NAME, exclude=NAME, "
                "subdirectory=PATH or a git ref, joined by &. The last two work only if the URL has none of its own."
            )
    return address


def _checked(address: Address) -> Address:
    parts = [part for part in address.subdirectory.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts:
        raise SourceError(f"The subdirectory of {address.base} leads out of it.")
    if _BAD_REF.search(address.ref):
        raise SourceError(f"{address.ref!r} is not the name of a git branch, tag or commit.")
    return attrs.evolve(address, subdirectory="/".join(parts))
