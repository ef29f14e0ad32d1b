"""Windows has no process groups to signal. A job holds a process and all that it starts, even after it has ended."""

import ctypes
import struct
import subprocess
import sys
import weakref
from typing import Any

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_EXTENDED_LIMITS = 9
_BREAKAWAY_OK = 0x800
"""Or a program that asks to leave its job, as a daemon does, could not start."""
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = ctypes.c_void_p
_jobs: "weakref.WeakKeyDictionary[subprocess.Popen[bytes], ctypes.c_void_p]" = weakref.WeakKeyDictionary()


def start_in_job(argv: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process in a job of its own. It is held until it is in the job, so that no child of it escapes."""
    job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
    # The flags of JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose size depends on that of a pointer.
    limits = struct.pack("16xI", _BREAKAWAY_OK).ljust(144 if sys.maxsize > 2**32 else 112, b"\0")
    _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
    try:
        process: subprocess.Popen[bytes] = subprocess.Popen(argv, creationflags=_CREATE_SUSPENDED, **options)
    except BaseException:
        _kernel.CloseHandle(job)
        raise
    _jobs[process] = job
    weakref.finalize(process, _kernel.CloseHandle, job)
    handle = ctypes.c_void_p(int(vars(process)["_handle"]))
    _kernel.AssignProcessToJobObject(job, handle)
    ctypes.windll.ntdll.NtResumeProcess(handle)
    return process


def end_job(process: "subprocess.Popen[bytes]") -> None:
    if job := _jobs.get(process):
        _kernel.TerminateJobObject(job, 1)
