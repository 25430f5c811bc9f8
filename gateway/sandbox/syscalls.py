"""The system calls that sandboxed code is refused, as a seccomp program that libseccomp compiles."""

import ctypes
import errno
import mmap
import os
from functools import cache

from ..errors import SetupError

_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_NOT_EQUAL, _MASKED_EQUAL = 1, 7
_CLONE_NEWUSER = 0x10000000

_REFUSED = (
    # Namespaces and mounts, by which code could make itself a disk with no bound.
    "unshare setns mount umount2 pivot_root chroot fsopen fsmount fspick open_tree move_mount mount_setattr",
    # Parts of the kernel that analysis has no use for, and whose faults have let code out of sandboxes.
    "bpf perf_event_open userfaultfd io_uring_setup io_setup keyctl add_key request_key syslog vmsplice",
    "ptrace process_vm_readv process_vm_writev pidfd_getfd open_by_handle_at",
    # Memory that no process is seen to hold, and quotas that the code would share with the gateway's user.
    "socket setsockopt memfd_create memfd_secret shmget msgget semget mq_open",
    "inotify_init inotify_init1 fanotify_init",
    # Ways to leave its core, to slow its supervisor, or to wake itself between calls.
    "sched_setaffinity sched_setscheduler sched_setparam sched_setattr setpriority ioprio_set timer_create",
)


class _Condition(ctypes.Structure):
    """libseccomp's `scmp_arg_cmp`: an argument's index, a comparison, and its two operands."""

    _fields_ = (("arg", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


@cache
def seccomp_filter() -> bytes:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise SetupError("libseccomp is not installed") from None
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))

    def refuse(name: str, *conditions: _Condition, error: int = errno.EPERM) -> None:
        number = library.seccomp_syscall_resolve_name(name.encode())
        array = (_Condition * len(conditions))(*conditions)
        if library.seccomp_rule_add_array(rules, _ERRNO | error, number, len(conditions), array):
            raise SetupError(f"this libseccomp cannot filter {name}; install 2.5.2 or later")

    for name in " ".join(_REFUSED).split():
        refuse(name)
    shared = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS  # it stays in memory while any page of it is mapped
    refuse("mmap", _Condition(3, _MASKED_EQUAL, shared, shared))
    refuse("prlimit64", _Condition(0, _NOT_EQUAL, 0))  # of another process
    refuse("clone", _Condition(0, _MASKED_EQUAL, _CLONE_NEWUSER, _CLONE_NEWUSER))
    refuse("clone3", error=errno.ENOSYS)  # a filter cannot read its flags; the C library then uses clone
    with os.fdopen(os.memfd_create("seccomp"), "rb") as file:
        failed = library.seccomp_export_bpf(rules, file.fileno())
        library.seccomp_release(rules)
        if failed:
            raise SetupError(f"libseccomp failed: {os.strerror(-failed)}")
        file.seek(0)
        return file.read()
