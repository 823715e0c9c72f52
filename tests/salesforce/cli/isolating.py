"""A network of nothing but loopback."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


@contextmanager
def only_loopback():
    """Puts this thread, and the threads and processes that it starts, into an empty network namespace.

    That takes root on Linux. Anywhere else it does nothing, and `loopback_only.cjs` is the one guard.
    """
    if sys.platform != "linux":
        yield
        return
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        if libc.unshare(_CLONE_NEWNET) != 0:
            yield
            return
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
