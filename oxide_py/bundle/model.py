"""What a bundle says about its kernels: all that a host needs to check and make a launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

Kind = Literal["scalar", "array", "struct", "enum", "union", "pointer", "slice", "opaque"]


class Type(NamedTuple):
    """A Rust type in the host's layout, which is also the device's.

    scalar   `name` is the primitive: `f32`, `usize`, `bool`, `char`, ...
    array    `count` of `element`
    struct   `fields`; tuples and closures too
    union    `fields`
    enum     `fields` are the variants, each a struct at offset 0; `tag` tells them apart
    pointer  `&T`, `&mut T`, or (`raw`) `*const T`, `*mut T`; `element` is T
    slice    `&[T]`, `&mut [T]`, `&str`, `DisjointSlice<T>`; `element` is T. Its `fields` are
             `pointer`, `length` and, where the row width is chosen at launch, `row_width`
    opaque   bytes: `dyn` and function pointers, and a type met again inside itself
    """

    kind: Kind
    name: str
    size: int
    align: int
    element: Type | None = None
    count: int = 0  # type: ignore[assignment]  # it hides tuple.count
    fields: tuple[Field, ...] = ()
    tag: Field | None = None
    mutable: bool = False
    raw: bool = False


class Field(NamedTuple):
    name: str
    offset: int
    type: Type
    # For an enum's variant: the tag's bits as an unsigned number. None stands for all other bits.
    tag_value: int | None = None


class Parameter(NamedTuple):
    name: str
    type: Type
    offset: int  # in the packed argument buffer, where the value lies in its host layout
    written: bool  # whether the kernel may write to memory that this parameter points to


class Step(NamedTuple):
    """One step of a guard: exact integer arithmetic on what a host knows at launch.

    number                             the constant `left`
    argument                           the `right` bytes at offset `left`, as an unsigned number
    block, grid                        the extent along axis `left`
    add, sub, mul, div, min, max, and  of the earlier steps `left` and `right`; `div` rounds down,
                                       and fails the guard if its divisor is not positive
    at_most                            fails the guard unless step `left` <= step `right`
    """

    operation: str
    left: int = 0
    right: int = 0


class Variant(NamedTuple):
    """A faster entry with the kernel's parameters and results, for the launches that it allows."""

    symbol: str
    guard: tuple[Step, ...]
    disjoint: bool = False  # no written slice or reference may overlap another
    align: int = 1  # of every slice's address
    coarsening: int = 1  # it is launched with this many times fewer blocks along x, rounded up


class Kernel(NamedTuple):
    name: str  # as in the Rust source
    symbol: str  # of the PTX entry; differs only where PTX cannot spell the name
    parameters: tuple[Parameter, ...]  # without the zero-sized ones
    argument_bytes: int
    argument_align: int
    dimensions: int = 3  # `index_1d` makes it 1: a launch must be flat beyond this many axes
    max_threads: int | None = None  # in a block, from `#[launch_bounds]`
    shared_bytes: int = 0  # static shared memory
    dynamic_shared: bool = False
    unbounded_stack: bool = False  # it recurses or calls through a pointer
    cooperative: bool = False  # it waits for other blocks, so all must be resident at once
    variants: Sequence[Variant] = ()  # the best first


class Generic(NamedTuple):
    """A generic kernel, as its source declares it. An instance is a `Kernel` named `axpy<f32>`."""

    name: str
    variables: tuple[str, ...]  # its type and const parameters
    constants: tuple[str, ...]  # the const ones
    parameters: tuple[str, ...]  # each like `x: &[T]`
    listed: tuple[str, ...]  # the types in its `#[kernel(...)]`, whose instances are `axpy_f32`


class Static(NamedTuple):
    """A Rust `static` that the host can read and write."""

    name: str
    symbol: str
    space: Literal["global", "constant"]
    type: Type


class PanicSite(NamedTuple):
    # Text, and in between the indices of values that the panicking thread records.
    message: tuple[str | int, ...]
    file: str
    line: int
    column: int
    kernels: tuple[str, ...]  # those that can reach it


class Image(NamedTuple):
    """The device code for one target."""

    target: str  # a canonical name such as `sm_80`
    ptx: str
    panic_sites: Sequence[PanicSite] = ()


class Bundle(NamedTuple):
    name: str  # the crate's
    kernels: tuple[Kernel, ...]
    images: tuple[Image, ...]
    statics: tuple[Static, ...] = ()
    provider: str = "cuda"
    generics: tuple[Generic, ...] = ()
