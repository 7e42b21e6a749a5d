"""The rules for libseccomp that close what Landlock leaves open."""

import errno
import socket
import tempfile

import pyseccomp as seccomp  # type: ignore[import-untyped]

# Landlock does not govern a file's mode, owner, times or attributes. These report success and do nothing, since a
# refusal would break every `cp -p`, `tar` and `shutil.copy`.
_CHANGE_METADATA = """
    chmod fchmod fchmodat chown fchown lchown fchownat chown32 fchown32 lchown32
    utime utimes futimesat utimensat utimensat_time64
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
"""
# Likewise, so that all stay in the process group that is counted and ended.
_LEAVE_THE_GROUP = "setsid setpgid"
# Ways to what the same user owns outside the run, and to large parts of the kernel that no script needs.
_REFUSED = """
    ipc shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink
    keyctl add_key request_key inotify_add_watch fanotify_init setpriority ioprio_set syslog
    unshare setns io_uring_setup bpf perf_event_open userfaultfd
"""
_REFUSED_FOR_OTHER_PROCESSES = "prlimit64 sched_setaffinity sched_setscheduler sched_setparam sched_setattr"
# Calls that are newer than Linux 6.4 have the same number everywhere. Among them are further ways to change metadata,
# and programs fall back on the older calls.
_NEWER_CALLS = range(451, 512)
_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_SOCKET_TYPE_MASK = 0xF
_CLONE_NEWUSER = 0x10000000
_SET_FILE_FLAGS = (0x40086602, 0x40046602, 0x401C5820)  # FS_IOC_SETFLAGS in both sizes, and FS_IOC_FSSETXATTR


def compiled_filter() -> bytes:
    """BPF instructions for this machine. Calls in the convention of another architecture end the process."""
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    refuse = seccomp.ERRNO(errno.EPERM)
    for name in (_CHANGE_METADATA + _LEAVE_THE_GROUP).split():
        rules.add_rule(seccomp.ERRNO(0), name)
    for name in _REFUSED.split():
        rules.add_rule(refuse, name)
    for name in _REFUSED_FOR_OTHER_PROCESSES.split():
        rules.add_rule(refuse, name, seccomp.Arg(0, seccomp.NE, 0))
    for call in ("clone3", *_NEWER_CALLS):  # a filter cannot see the flags of clone3
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), call)
    rules.add_rule(refuse, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER))
    for request in _SET_FILE_FLAGS:
        rules.add_rule(refuse, "ioctl", seccomp.Arg(1, seccomp.MASKED_EQ, 0xFFFFFFFF, request))

    # Landlock lets a process connect to any Unix socket, such as Docker's. A pair of datagram sockets can too.
    rules.add_rule(refuse, "socket", seccomp.Arg(0, seccomp.GT, max(_FAMILIES)))
    for family in set(range(max(_FAMILIES))).difference(_FAMILIES):
        rules.add_rule(refuse, "socket", seccomp.Arg(0, seccomp.EQ, family))
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        rules.add_rule(refuse, "socketpair", seccomp.Arg(1, seccomp.MASKED_EQ, _SOCKET_TYPE_MASK, kind))

    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
