"""The bundle format: round trips, damage, limits, and the sample of version 1."""

import copy
import os
import pickle
import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oxide_py as ox
from oxide_py import bundle
from oxide_py.bundle import (
    Bundle,
    Field,
    Image,
    Kernel,
    PanicSite,
    Parameter,
    Static,
    Type,
    records,
)
from oxide_py.bundle.model import Step, Variant
from oxide_py.errors import BundleError

SAMPLE = Path(__file__).parents[2] / "fixtures" / "bundles" / "version-1.oxb"
HEADER_BYTES, FOOTER_BYTES = 24, 20

F32 = Type("scalar", "f32", 4, 4)
KERNEL = Kernel("k", "k", (Parameter("x", F32, 0, False),), 4, 4)
SMALL = Bundle(
    "crate", (KERNEL,), (Image("sm_90a", "ptx", (PanicSite(("n ", 0), "f", 1, 2, ("k",)),)),)
)

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
names, numbers = st.text(max_size=5), st.integers(0, 2**64 - 1)


def few(strategy, least=0):
    return st.lists(strategy, min_size=least, max_size=3).map(tuple)


def compound(inner):
    fields = st.builds(Field, names, st.just(0), inner, st.none() | st.integers(0, 2**128 - 1))
    kinds = st.sampled_from(["struct", "enum", "union", "pointer"])
    parts = (st.none() | inner, numbers, few(fields), st.none() | fields, *[st.booleans()] * 2)
    return st.builds(Type, kinds, names, st.just(64), st.just(8), *parts)


types = st.recursive(st.just(F32), compound, max_leaves=4)
parameters = st.builds(Parameter, names, types, st.integers(0, 64), st.booleans())
steps = st.builds(Step, names, numbers, numbers)
variants = st.builds(Variant, names, few(steps), st.booleans(), numbers, numbers)
kernels = st.builds(
    Kernel,
    *(names, names, few(parameters), st.just(128), st.just(8), st.integers(1, 3)),
    *(st.none() | numbers, numbers, st.booleans(), st.booleans(), st.booleans(), few(variants)),
)
sites = st.builds(PanicSite, few(names | st.integers(0, 1)), names, numbers, numbers, few(names))
images = st.builds(
    Image, st.just("sm_80"), st.text().map(lambda s: s.replace("\0", "")), few(sites)
)
statics = st.builds(Static, names, names, st.sampled_from(["global", "constant"]), types)
bundles = st.builds(Bundle, names, few(kernels), few(images, 1), few(statics), st.just("cuda"))


def body_of(value):
    return bundle.encode(value)[HEADER_BYTES:-FOOTER_BYTES]


def sealed(body, version=1):
    """A bundle around any body, written from the documentation."""
    content = b"\x89OXBNDL\n" + struct.pack("<I12s", version, b"cuda") + body
    return content + struct.pack("<IQ", zlib.crc32(content), len(content) + 20) + b"\x89OXBEND\n"


def record(tag, value):
    return struct.pack("<HI", tag, len(value)) + value


@seeded
@given(bundles, st.binary(max_size=40))
def test_round_trip_alone_and_at_the_end_of_a_file(value, prefix):
    assert bundle.decode(prefix + bundle.encode(value)) == value


def test_a_bundle_read_lazily_is_the_same(tmp_path):
    built = ox.compile("#[cuda_device::kernel] fn k(x: &mut [u32]) { x[3] = 1 }").bundle
    assert built.kernels[0].variants
    assert built.images[0].panic_sites
    bundle.save(built, tmp_path / "k.oxb")
    lazy = partial(bundle.load, tmp_path / "k.oxb", lazily=True)
    assert built == lazy() == lazy() == pickle.loads(pickle.dumps(lazy())) == copy.deepcopy(lazy())
    assert (hash(lazy()), repr(lazy())) == (hash(built), repr(built))
    assert bundle.encode(lazy()) == bundle.encode(built)


def test_the_schema_covers_the_model():
    for class_, schema in records.SCHEMA.items():
        assert {name for name, _ in schema.values()} == set(class_._fields) - {"provider"}


def test_the_documented_layout():
    image = record(1, b"\x5a") + record(2, b"sm_90a") + record(3, b"ptx\0")
    expected = sealed(record(2, b"crate") + record(4, image))
    assert bundle.encode(Bundle("crate", (), (Image("sm_90a", "ptx"),))) == expected


def test_unknown_records_are_skipped():
    assert bundle.decode(sealed(record(999, b"new") + body_of(SMALL))) == SMALL


def test_every_truncation_is_named():
    data = bundle.encode(SMALL)
    for length in range(len(data)):
        with pytest.raises(BundleError, match="truncated"):
            bundle.decode(data[:length])
    with pytest.raises(BundleError, match="truncated"):
        bundle.decode(data[1:])


def test_every_altered_byte_is_named():
    data = bundle.encode(SMALL)
    for index in range(len(data)):
        with pytest.raises(BundleError, match="altered"):
            bundle.decode(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :])


@settings(seeded, max_examples=300)
@given(st.data())
def test_a_damaged_body_with_a_good_checksum_is_read_or_refused(data):
    body = bytearray(body_of(SMALL))
    start = data.draw(st.integers(0, len(body)))
    body[start : start + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=2))
    try:
        value = bundle.decode(sealed(bytes(body)))
    except BundleError as error:
        assert "malformed" in str(error)
    else:
        assert bundle.decode(bundle.encode(value)) == value


def nested(levels, width):
    type_ = F32
    for _ in range(levels):
        type_ = Type("union", "U", 4, 4, fields=(Field("f", 0, type_),) * width)
    return SMALL._replace(statics=(Static("s", "s", "global", type_),))


@pytest.mark.parametrize(
    ("data", "saying"),
    [
        (lambda: b"\x7fELF" + bytes(100), "not an oxide-py bundle"),
        (lambda: sealed(b"anything", version=2), "version 2, not 1: it needs a newer oxide-py"),
        (lambda: bundle.encode(SMALL._replace(provider="hip")), "provider 'hip'"),
        (lambda: bundle.encode(SMALL._replace(images=())), "no image"),
        (lambda: sealed(record(4, b"")), "lacks its"),
        (lambda: sealed(record(4, record(3, b"ptx"))), "does not end at a NUL"),
        (
            lambda: bundle.encode(SMALL._replace(kernels=(KERNEL._replace(argument_bytes=3),))),
            "outside",
        ),
        (lambda: bundle.encode(nested(101, 1)), "100 levels"),
        (lambda: bundle.encode(nested(60, 2)), "1048576 parts"),
    ],
)
def test_refusals(data, saying):
    with pytest.raises(BundleError, match=saying):
        bundle.decode(data())


def test_a_huge_bundle_is_refused_unread(tmp_path):
    with (tmp_path / "huge.oxb").open("wb") as file:
        file.seek(2**31 - FOOTER_BYTES)
        file.write(struct.pack("<IQ", 0, 2**31) + b"\x89OXBEND\n")
    with pytest.raises(BundleError, match=r"huge\.oxb: .* the limit is"):
        bundle.load(tmp_path / "huge.oxb")


def test_files_that_cannot_be_used(tmp_path):
    with pytest.raises(BundleError, match=r"cannot read .*absent\.oxb: No such file"):
        bundle.load(tmp_path / "absent.oxb")
    with pytest.raises(BundleError, match=r"cannot write .*Is a directory"):
        bundle.save(SMALL, tmp_path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.touch()
        raise OSError(28, os.strerror(28))

    path = tmp_path / "kernels.oxb"
    bundle.save(SMALL, path)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(BundleError, match="No space left"):
        bundle.save(SMALL._replace(name="other"), path)
    assert bundle.load(path) == SMALL
    assert list(tmp_path.iterdir()) == [path]


def test_saving_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "link.oxb").symlink_to("real.oxb")
    bundle.save(SMALL, tmp_path / "link.oxb")
    assert bundle.load(tmp_path / "real.oxb") == SMALL


def test_the_sample_of_version_1_opens_and_runs():
    """Never regenerate the sample: it stands for the bundles that users have saved."""
    module = ox.load(SAMPLE, device="cpu")
    assert [image.target for image in module.bundle.images] == ["sm_80", "sm_90a"]
    out = np.zeros(3, np.float32)
    module.affine[3]({"scale": 2, "offset": 0.5}, np.arange(3, dtype=np.float32), out)
    assert out.tolist() == [0.5, 2.5, 4.5]
    assert module.statics["ELEMENTS"] == 3
    with pytest.raises(ox.KernelPanic, match="the len is 2 but the index is 2"):
        module.affine[3]((1, 0), out[:2], out)
