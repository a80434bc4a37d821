"""Spreads work over the processors. Threads would not do: llvmlite holds one lock around LLVM."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from typing import BinaryIO


def fork_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The function must not raise. If a fork dies, as in LLVM's abort, so does this process."""
    count = max(1, min(len(items), len(os.sched_getaffinity(0))))
    forks = [_fork(function, items[at::count]) for at in range(1, count)]
    shares = [list(map(function, items[::count]))]
    for process, pipe in forks:
        with pipe:
            answer = pipe.read()
        if os.waitpid(process, 0)[1]:
            os._exit(1)
        shares.append(pickle.loads(answer))
    return [shares[at % count][at // count] for at in range(len(items))]


def _fork[T](function: Callable[[T], object], items: Sequence[T]) -> tuple[int, BinaryIO]:
    reader, writer = os.pipe()
    if not (process := os.fork()):
        try:
            os.close(reader)
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(list(map(function, items)), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    return process, os.fdopen(reader, "rb")
