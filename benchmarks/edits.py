"""An edit that makes the compiler work. After a changed comment, kernels come from the cache."""

import random
import re

_KERNEL = re.compile(r"(#\[kernel\].*?fn \w+\(.*?\{)(\nassert!\(::cuda_device.*?;)?", re.DOTALL)


def edit_kernels(source: str, count: int = 0) -> str:
    """Starts the first so many kernels, or all, with a new assertion, which LLVM will remove."""
    number = random.randrange(1024, 1 << 32)
    assertion = f"assert!(::cuda_device::thread::threadIdx_x() != {number});"
    edited, made = _KERNEL.subn(rf"\1\n{assertion}", source, count=count)
    assert made
    return edited
