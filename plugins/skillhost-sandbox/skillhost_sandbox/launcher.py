"""Confines its own process and then becomes the command. It is run as a script, once for each launch:

    launcher.py NATIVE_MODULE FILTER network|offline rPATH... wPATH... -- COMMAND...

Every import here delays every launch, which is why it loads nono-py's native module without the package around it.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522
_INSTRUCTION_BYTES = 8

_libc = ctypes.CDLL(None, use_errno=True)


class _FilterProgram(ctypes.Structure):
    """The kernel's `sock_fprog`."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _apply_landlock(native_module: str, rules: list[str], *, network: bool) -> None:
    loader = ExtensionFileLoader("nono_py._nono_py", native_module)
    nono = loader.create_module(ModuleSpec(loader.name, loader, origin=native_module))
    loader.exec_module(nono)
    abi = nono.detect_abi()
    if not abi.has_scoping:  # a script could kill the host
        sys.exit(f"this kernel has Landlock {abi.version}, and V6 (Linux 6.12) is needed")
    capabilities = nono.CapabilitySet()
    for rule in rules:
        path = rule[1:]
        allow = capabilities.allow_path if os.path.isdir(path) else capabilities.allow_file
        allow(path, nono.AccessMode.READ_WRITE if rule.startswith("w") else nono.AccessMode.READ)
    if not network:
        capabilities.block_network()
    nono.apply_seccomp_with_abi(capabilities, abi)


def _drop_privileges() -> None:
    """Give up all capabilities for good. A root process keeps its user id, but none of root's powers."""
    _prctl(_PR_SET_NO_NEW_PRIVS, 1, 0)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    _check(_libc.capset(header, (ctypes.c_uint32 * 6)()))


def _load_filter(instructions: bytes) -> None:
    program = _FilterProgram(len(instructions) // _INSTRUCTION_BYTES, instructions)
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))


def _prctl(option: int, first: int, second: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def _check(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(arguments: list[str]) -> None:
    end = arguments.index("--")
    native_module, instructions, network, *rules = arguments[:end]
    command = arguments[end + 1 :]
    _apply_landlock(native_module, rules, network=network == "network")
    _drop_privileges()
    _load_filter(bytes.fromhex(instructions))
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
