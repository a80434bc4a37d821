from functools import cache

import pytest

from oxide_py.cpu import jit, scheduler

# Never dropped, since kernels keep its addresses.
_avx2_scheduler = cache(scheduler.routines.__wrapped__)


@pytest.fixture(params=[False, True], ids=["quick", "fast"])
def optimise(request):
    """Runs a test on each form of a kernel."""
    return request.param


@pytest.fixture(params=["host", "avx2"])
def each_width(request, monkeypatch):
    """On a host with AVX-512, runs a test again as one with only AVX2 would."""
    if request.param == "avx2":
        if jit.vector_words() == 8:
            pytest.skip("the host's own registers are no wider")
        monkeypatch.setattr(jit, "processor", lambda: jit.Processor("haswell", ""))
        monkeypatch.setattr(scheduler, "routines", _avx2_scheduler)
