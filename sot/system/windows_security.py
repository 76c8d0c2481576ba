"""Who may write to a file on Windows. An account is named by the text of its security identifier (SID)."""

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Iterator
from ctypes import byref, c_void_p, wintypes
from pathlib import Path

assert sys.platform == "win32"

_SYSTEM, _ADMINISTRATORS = "S-1-5-18", "S-1-5-32-544"  # They are to Windows what root is to POSIX.
_WHOEVER_OWNS_IT = "S-1-3-0", "S-1-3-4"
_FILE_OBJECT, _OWNER_AND_ACCESS_LIST = 1, 0x5
_OWN_TOKEN, _TOKEN_USER = -4, 1
_ALLOWS, _DENIES = 0, 1
_ENTRY = struct.Struct("B3xI")  # The kind of an entry in an access list, and its rights. The account follows.
# To write, append, delete a child, delete, change the access list, change the owner; and the generic write and all.
_RIGHTS_TO_CHANGE = 0x2 | 0x4 | 0x40 | 0x10000 | 0x40000 | 0x80000 | 0x40000000 | 0x10000000

_advapi32, _kernel32 = (ctypes.WinDLL(name, use_last_error=True) for name in ("advapi32", "kernel32"))


def create_private_folder(path: Path) -> None:
    """It inherits no rights from its parent, and its files inherit its own."""
    text = "D:P" + "".join(f"(A;OICI;FA;;;{account})" for account in (_user(), _SYSTEM, _ADMINISTRATORS))
    with _allocated() as descriptor:
        _check(_advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW(text, 1, byref(descriptor), None))
        attributes = struct.pack("IPq", struct.calcsize("IPq"), descriptor.value, 0)
        _check(_kernel32.CreateDirectoryW(str(path), attributes))


def is_private(handle: int) -> bool:
    """Whether only this user and the administrators can change an open file or folder."""
    owner, access_list = c_void_p(), c_void_p()
    with _allocated() as descriptor:
        wanted = (byref(owner), None, byref(access_list), None, byref(descriptor))
        error = _advapi32.GetSecurityInfo(wintypes.HANDLE(handle), _FILE_OBJECT, _OWNER_AND_ACCESS_LIST, *wanted)
        if error or not owner.value or not access_list.value:  # With no list, as on FAT, everybody may do anything.
            return False
        return {_account(owner.value), *_writers(access_list)} <= {_user(), _SYSTEM, _ADMINISTRATORS, *_WHOEVER_OWNS_IT}


def _writers(access_list: c_void_p) -> Iterator[str | None]:
    """None stands for an entry of a kind that we cannot read."""
    entry, position = c_void_p(), 0
    while _advapi32.GetAce(access_list, position, byref(entry)) and entry.value:
        kind, rights = _ENTRY.unpack(ctypes.string_at(entry.value, _ENTRY.size))
        if kind != _DENIES and rights & _RIGHTS_TO_CHANGE:
            yield _account(entry.value + _ENTRY.size) if kind == _ALLOWS else None
        position += 1


@functools.cache
def _user() -> str:
    found, length = (ctypes.c_size_t * 32)(), wintypes.DWORD()
    token = wintypes.HANDLE(_OWN_TOKEN)
    _check(_advapi32.GetTokenInformation(token, _TOKEN_USER, found, ctypes.sizeof(found), byref(length)))
    return _account(found[0])


def _account(sid: int) -> str:
    with _allocated() as text:
        _check(_advapi32.ConvertSidToStringSidW(c_void_p(sid), byref(text)))
        return ctypes.wstring_at(text)


@contextlib.contextmanager
def _allocated() -> Iterator[c_void_p]:
    """A pointer for Windows to set, to memory that we have to free."""
    pointer = c_void_p()
    try:
        yield pointer
    finally:
        _kernel32.LocalFree(pointer)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
