"""The other side of `client.Process`: takes its caller's place, and calls the function."""

# ruff: noqa: SIM115
import _signal  # type: ignore[import-not-found]
import _socket
import fcntl
import gc
import marshal
import os
import sys
import time

from ..hand_back import note_caller
from .client import MOST_FILES, open_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

STARTED_NS = time.time_ns() - 50_000_000  # about when this process began to read its code


def serve(descriptor: int) -> "NoReturn":
    gc.disable()  # imports and passes make many objects and few cycles
    try:
        os.setsid()  # a group of its own, for the lifeline to interrupt
        connection, function, words = _take_over(_socket.socket(fileno=descriptor))
        status = _call(function, words)
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
        # Whoever reads the caller's output need not wait for this process to be torn down.
        close_all_but(connection)
        os.write(connection, bytes([status]))
    finally:
        os._exit(0)


def close_all_but(*kept: int) -> None:
    for file in open_files():
        if file not in kept:
            os.close(file)


def _take_over(connection: _socket.socket) -> tuple[int, str, list[str]]:
    note_caller()
    _, [(_, _, packed)], _, _ = connection.recvmsg(1, _socket.CMSG_SPACE(4 * (MOST_FILES + 2)))
    request = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    function, words, numbers, environment = marshal.loads(request)

    received = (connection.detach(), *memoryview(packed).cast("i"))
    # Clear of the numbers that they are about to get.
    moved = [fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1) for file in received]
    close_all_but(*moved)
    answer, lifeline, folder, *files = moved
    for number, file in zip(numbers, files, strict=True):
        os.dup2(file, number)
        os.close(file)
    os.fchdir(folder)
    os.environb.clear()
    os.environb.update(environment)
    # The old ones know whether their files were terminals, and could seek.
    sys.stdout = open(1, "w", -1, sys.stdout.encoding, sys.stdout.errors, closefd=False)
    sys.stderr = open(2, "w", 1, sys.stderr.encoding, sys.stderr.errors, closefd=False)
    _hold_on_to(lifeline)
    return answer, function, words


def _hold_on_to(lifeline: int) -> None:
    """Has the kernel interrupt this process and its tools once the pipe's other end is closed."""
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, _signal.SIGINT)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    try:
        os.read(lifeline, 1)
    except BlockingIOError:
        return
    raise KeyboardInterrupt  # it was closed already


def _call(function: str, words: list[str]) -> int:
    module, _, name = function.partition(":")
    try:
        __import__(module)
        status: int = getattr(sys.modules[module], name)(words)
    except SystemExit as request:
        status = int(request.code or 0)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            status = status or 1
    return status
