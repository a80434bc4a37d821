"""The sanitizer on hand-written PTX, in each form of a kernel."""

import numpy as np
import pytest
from cpu.support import entry, header, launch

from oxide_py.checking.sanitizer import Sanitizer


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("stride", [0, 4, 12])
def test_constants_are_read_beside_a_store_through_an_unknown_pointer(
    stride, optimise, monkeypatch
):
    """Such a store might reach any memory, so the constants are watched for races too."""
    table = f".const .u32 table[96] = {{{', '.join(map(str, range(96)))}}};"
    body = f"""mov.u64 %w0, table; mad.wide.u32 %w1, %i, {stride}, %w0;
        ld.const.u32 %r2, [%w1+4]; st.global.u32 [%out], %r2;"""
    sanitizer, findings = Sanitizer(("memcheck", "racecheck")), []
    monkeypatch.setattr(sanitizer, "record", findings.extend)
    kernel = sanitizer.load(header() + entry(body, table), None).kernel("k")
    out = np.zeros(32, np.uint32)
    with sanitizer.borrowing([(out.ctypes.data, out.nbytes)]):
        launch(kernel, 1, 32, out, optimise=optimise)
    assert (findings, out.tolist()) == ([], [1 + i * stride // 4 for i in range(32)])
