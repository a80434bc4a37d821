"""The worker process: it answers pickled jobs until its input ends."""

from __future__ import annotations

import faulthandler
import gc
import pickle
import signal

from .pipeline import answer


def serve(words: list[str]) -> int:
    """The one word is the address at which to leave a server, if any."""
    (address,) = words
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for LLVM to return
    faulthandler.enable(2)
    with open(0, "rb", closefd=False) as jobs, open(0, "wb", closefd=False) as answers:
        while jobs.peek(1):
            reply = pickle.dumps(answer(pickle.load(jobs)))
            if address:  # only now, as a first job warms up much that later ones reuse
                from ..resident.server import leave_behind

                leave_behind(address)
                address = ""
            answers.write(reply)
            answers.flush()
            gc.collect()
    return 0
