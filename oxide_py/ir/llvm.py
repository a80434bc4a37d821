"""What LLVM itself does for us. Any of it can end the process, so only the worker imports this."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

import llvmlite.binding as binding

from ..targets import Target
from .model import Module, Variable
from .parse import parse

TRIPLE = "nvptx64-nvidia-cuda"

_OPTIONS = (
    # The `contract` pass chooses the fused operations; all others keep their rounding.
    "-nvptx-fma-level=0",
    # A loop's `i < n` tells `version_loops` more than the `i != n` that LLVM would make of it.
    "-disable-lftr",
    # The `running_pointers` pass does this job.
    "-disable-lsr",
    # A loop of some forty instructions still gains from being unrolled four times.
    "-unroll-partial-threshold=160",
    # A thread's loop is often short, so that the trips left over are much of it.
    "-unroll-remainder",
)

# With `keep_loops`, and without.
_LOOP_OPTIONS = {
    # Unrolling needs a trip count, even at the price of a division. But given that much leave
    # beforehand, LLVM rewrites checks into forms that the proofs cannot follow.
    "-scev-cheap-expansion-budget": (4, 24),
    # A loop over a pixel's channels or a vector's axes is better read as straight code.
    "-unroll-full-max-count": (4, 2**32 - 1),
    "-unroll-threshold-aggressive": (40, 300),
    "-unroll-allow-partial": (0, 1),
    "-unroll-allow-peeling": (0, 1),
    "-unroll-runtime": (0, 1),
}

# Chips that this LLVM does not know, and the older one whose instructions they run.
_GENERATED_AS = {107: 100}
_NEWEST_PTX = 90

_CALL_NUMBER = re.compile(r"(// callseq |\tprototype_(?=\d+ : )|\), prototype_(?=\d+;))(\d+)")

binding.initialize_all_targets()
binding.initialize_all_asmprinters()
for _option in _OPTIONS:
    binding.set_option("oxide-py", _option)


@cache
def _machine(cpu: str, features: str = "") -> binding.TargetMachine:
    nvptx = binding.Target.from_triple(TRIPLE)
    return nvptx.create_target_machine(cpu=cpu, features=features, opt=3, codemodel="default")


def _cpu(target: Target) -> str:
    return f"sm_{_GENERATED_AS.get(target.capability, target.capability)}{target.variant}"


def data_layout() -> str:
    return str(_machine("sm_70").target_data)


def _load(module: Module, context: binding.ContextRef | None = None) -> binding.ModuleRef:
    loaded = binding.parse_assembly(str(module), context or binding.create_context())
    loaded.verify()
    return loaded


def sizes_of(kinds: Iterable[str], module: Module) -> dict[str, int]:
    """The bytes that each of a module's types takes in an array."""
    samples = {
        f"@{number}": Variable(f"@{number}", "external", [], "global", kind, None)
        for number, kind in enumerate(kinds)
    }
    loaded = _load(Module(types=module.types, variables=samples))
    size = _machine("sm_70").target_data.get_abi_size
    pairs = zip(samples.values(), loaded.global_variables, strict=True)
    return {sample.type: size(variable.global_value_type) for sample, variable in pairs}


def read_bitcode(bitcode: bytes) -> Module:
    return parse(str(binding.parse_bitcode(bitcode, binding.create_context())))


def embedded_bitcode(object_file: bytes) -> bytes:
    sections = binding.ObjectFileRef.from_data(object_file).sections()
    return next(bytes(section.data()) for section in sections if section.name() == b".llvmbc")


def link(modules: Iterable[Module]) -> Module:
    context = binding.create_context()
    linked, *others = (_load(module, context) for module in modules)
    for other in others:
        linked.link_in(other)
    return parse(str(linked))


def optimise(module: Module, target: Target, keep_loops: bool = False) -> Module:
    """LLVM's O3, less the vectorisers: a GPU's threads are its vector lanes.

    With `keep_loops` only the shortest loops are unrolled, every value has a name, each loop has
    one way in and one way round, and its values leave it through phis.
    """
    for option, (keeping, unrolling) in _LOOP_OPTIONS.items():
        binding.set_option("oxide-py", f"{option}={keeping if keep_loops else unrolling}")
    loaded = _load(module)
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = True
    builder = binding.create_pass_builder(_machine(_cpu(target)), tuning)
    passes = builder.getModulePassManager()
    if keep_loops:
        passes.add_loop_simplify_pass()
        passes.add_lcssa_pass()
        passes.add_instruction_namer_pass()
    passes.run(loaded, builder)
    return parse(str(loaded))


def emit(module: Module, target: Target, ptx_version: int) -> str:
    loaded = _load(module)
    machine = _machine(_cpu(target), f"+ptx{min(ptx_version, _NEWEST_PTX)}")
    cleanup = binding.create_new_module_pass_manager()
    cleanup.add_aggressive_dce_pass()
    cleanup.add_global_dead_code_eliminate_pass()
    tuning = binding.create_pipeline_tuning_options(speed_level=0)
    cleanup.run(loaded, binding.create_pass_builder(machine, tuning))
    return _renumber_calls(str(machine.emit_assembly(loaded)))


def _renumber_calls(ptx: str) -> str:
    """LLVM counts calls over the life of its process, so earlier builds would show in this one."""
    numbers: dict[str, int] = {}
    return _CALL_NUMBER.sub(lambda it: f"{it[1]}{numbers.setdefault(it[2], len(numbers))}", ptx)
