"""What a run may read in order to work at all: the system's programs and libraries, and the interpreters."""

import os
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# Not all of /usr, since container images keep the application in /usr/src. Nor /etc, which has credentials.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include")
_SYSTEM = (
    *(f"{root}/{name}" for root in ("", "/usr", "/usr/local") for name in _PROGRAM_FOLDERS if root or name != "share"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/etc/fonts", "/var/cache/fontconfig", "/etc/mime.types", "/etc/ssl/openssl.cnf", "/etc/libreoffice"),
    "/sys/devices/system/cpu",
)
_FOR_THE_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
# The program in a `#!` line is never granted, since a skill could name any file there.
_INTERPRETERS = ("bash", "node", "deno", "bun", "ruby", "perl", "pwsh")
_INSTALLATION = ("bin", "lib", "lib64", "pyvenv.cfg", "ssl/openssl.cnf")
_LONGEST_CHAIN_OF_LINKS = 10


class Grants(NamedTuple):
    """All that one run may reach."""

    read: list[Path]
    write: list[Path]
    scratch: Path
    """The run's home and temporary folder, which is deleted when the run ends."""
    network: bool


def existing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]


def system(network: bool) -> list[Path]:
    """The system's programs, libraries and settings that any run may read."""
    return existing(map(Path, (*_SYSTEM, *_FOR_THE_NETWORK) if network else _SYSTEM))


def hosts_python() -> list[Path]:
    users = [Path(site.getusersitepackages())] if site.ENABLE_USER_SITE else []
    return [*_installation_of(Path(sys.executable)), *users]


def programs(hosts_own: Iterable[str], search_path: str | None, environment: Path | None = None) -> list[Path]:
    """The installations of the interpreters that we know or that the host names, wherever they are."""
    found = [shutil.which(name, path=search_path) for name in (*_INTERPRETERS, *hosts_own)]
    if environment:
        found.append(str(environment / "bin/python"))
    others = [path for program in found if program for path in _installation_of(Path(program).absolute())]
    return existing([*hosts_python(), *others])


def _installation_of(program: Path) -> Iterator[Path]:
    """The program and each link on the way to it, with the libraries beside them."""
    for _ in range(_LONGEST_CHAIN_OF_LINKS):
        prefix = program.parent.parent
        is_link = program.is_symlink()
        is_installed_here = (
            not is_link or (prefix / "pyvenv.cfg").exists() or program.resolve().is_relative_to(prefix.resolve())
        )
        is_the_users_own = str(prefix) in (os.path.expanduser("~"), os.path.expanduser("~/.local"))
        if program.parent.name == "bin" and is_installed_here and not is_the_users_own:
            yield from (prefix / name for name in _INSTALLATION)
        else:
            yield program
        if not is_link:
            return
        program = Path(os.path.normpath(program.parent / os.readlink(program)))
