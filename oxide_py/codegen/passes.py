"""The passes in their order: those for the whole program, then those for each of its parts."""

from __future__ import annotations

from collections.abc import Callable

from ..lower.address_spaces import address_spaces
from ..lower.aliasing import aliasing
from ..lower.atomics import atomics
from ..lower.backend_faults import backend_faults
from ..lower.contract import allow_contraction, contract
from ..lower.convergence import convergence
from ..lower.copies import copies
from ..lower.effects import effects
from ..lower.entries import entries
from ..lower.for_sanitizer import element_sizes
from ..lower.generics import generics, instances
from ..lower.hyperbolic import hyperbolic
from ..lower.intrinsics import intrinsics
from ..lower.link import link
from ..lower.names import names, public_names
from ..lower.notes import notes
from ..lower.null_pointers import null_pointers
from ..lower.optimise import optimise, optimise_again
from ..lower.panic_sites import panic_sites
from ..lower.panics import panics
from ..lower.prune import prune
from ..lower.requirements import requirements
from ..lower.respell import respell
from ..lower.retarget import retarget
from ..lower.running_pointers import running_pointers
from ..lower.signatures import signatures
from ..lower.source_lines import own_lines, source_lines
from ..lower.split_switches import split_switches
from ..lower.statics import statics
from ..lower.struct_strides import struct_strides
from ..lower.supply import supply
from ..lower.unit import Unit
from ..lower.unroll import unroll
from ..lower.validate import validate
from ..lower.variadics import variadics
from ..lower.variants import variants
from ..lower.version_loops import version_loops
from ..lower.wide_products import wide_products
from ..lower.x86_features import x86_features
from .emit import emit

PROGRAM_PASSES: tuple[Callable[[Unit], None], ...] = (
    generics,
    signatures,
    instances,
    element_sizes,
    statics,
    prune,
    respell,
    hyperbolic,
    source_lines,
    retarget,
    link,
    variadics,
    x86_features,
    entries,
    notes,
    address_spaces,
    intrinsics,
    unroll,
    panics,
    convergence,
    aliasing,
    allow_contraction,
    public_names,
)

PART_PASSES: tuple[Callable[[Unit], None], ...] = (
    optimise,
    supply,
    contract,
    effects,
    struct_strides,
    split_switches,
    variants,
    version_loops,
    running_pointers,
    optimise_again,
    copies,
    validate,
    atomics,
    requirements,
    panic_sites,
    null_pointers,
    backend_faults,
    wide_products,
    own_lines,
    names,
    emit,
)
