"""`drop_privileges.py DATA PROGRAM ARGUMENT...` runs Postgres as a non-root user, on Linux.

Postgres refuses to run as root, but its executables and data may be under a directory that only
root can traverse. Both methods here keep that access, so no directory's mode has to change. This
script runs in an isolated interpreter and can't import Memorist.
"""

import ctypes
import os
import pwd
import sys
from pathlib import Path

_CAPABILITY_VERSION = 0x20080522
_CAP_DAC_OVERRIDE = 1
_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP = 28, 4
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 47, 2
_CLONE_NEWUSER = 0x10000000


def main(data_directory: Path, command: list[str]) -> None:
    nobody = pwd.getpwnam("nobody")
    try:
        _switch_to_owner(data_directory, nobody)
    except OSError:
        _enter_user_namespace(nobody)
    os.execv(command[0], command)


def _switch_to_owner(data_directory: Path, nobody: pwd.struct_passwd) -> None:
    """Switch user, keeping only CAP_DAC_OVERRIDE. Containers permit this by default."""
    # Without this bit, changing user drops every capability and access(2) ignores them.
    _call_libc("prctl", _PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP, 0, 0, 0)
    capability_mask = 1 << _CAP_DAC_OVERRIDE
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    capability_sets = (ctypes.c_uint32 * 6)()
    _call_libc("capget", header, capability_sets)
    capability_sets[2] = capability_mask  # The inheritable set, which bounds what survives exec.
    _call_libc("capset", header, capability_sets)
    _call_libc("prctl", _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_DAC_OVERRIDE, 0, 0)
    os.setgroups([])
    # Data owned by a non-root user keeps its owner when a command runs under sudo.
    if data_directory.stat().st_uid == 0:
        for path in [*data_directory.rglob("*"), data_directory]:
            os.lchown(path, nobody.pw_uid, nobody.pw_gid)
    owner = data_directory.stat()
    os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)


def _enter_user_namespace(nobody: pwd.struct_passwd) -> None:
    """Map root to `nobody`'s user id in a new user namespace, which needs no privilege."""
    _call_libc("unshare", _CLONE_NEWUSER)
    Path("/proc/self/uid_map").write_text(f"{nobody.pw_uid} 0 1")


def _call_libc(function: str, *arguments: object) -> None:
    values = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*values) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2:])
    except (OSError, KeyError) as error:
        sys.exit(f"Postgres refuses to run as root, and root may not change user here ({error})")
