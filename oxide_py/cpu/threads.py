"""What an instruction's rule may ask of the threads that run it, however many run at once.

`scalar` runs one at a time and `gang` runs sixteen. Both keep a block's state in the same places,
so a launch can change from one to the other between steps.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from . import limits, native
from .flow import Block, Step
from .ir import Code, Value
from .isa.memory import Access
from .isa.op import Op
from .program import GANG, Program, Routine
from .state import Outcome, Wait, WorkerRecord
from .syntax import Callee, Instruction, Register, Variable


class Threads(ABC):
    lanes: int
    first: Value  # the first thread's place in its block
    index: Value  # each thread's
    lane: Value  # each thread's place in its warp
    stack: Value  # where each thread's frame starts
    instruction: Instruction  # the one being written
    code: Code
    routine: Routine
    worker: WorkerRecord

    def __init__(self, program: Program, routine: Routine, code: Code) -> None:
        self.program, self.routine, self.code = program, routine, code
        self.flow = routine.flow
        self.worker = WorkerRecord(code)
        self.labels = {block: code.label() for block in self.flow.blocks}
        self.saved = program.saved if routine is program.kernel else {}
        self.places: dict[Variable, Value] = {}  # a called function's parameters
        # What the current block has in hand.
        self._values: dict[Register, Value] = {}
        self._written: dict[Register, None] = {}
        self._alignments: dict[tuple[str, int, int], Value] = {}

    def begin(self, first: Value, stack: Value | None = None) -> None:
        self.first = self.index = first
        if self.lanes > 1:
            self.index = self.code.vector("i32", range(self.lanes)) + first
        self.lane = self.index % limits.WARP_SIZE
        self._stack_base = self.index * self.program.stack_bytes + self.program.stack_start
        self.stack = self._stack_base if stack is None else stack
        if self.saved:
            share = (first // GANG * self.program.gang_bytes).resize(64)
            self._share = self.worker.fixed("registers") + share

    # What depends on the number of lanes

    @abstractmethod
    def running(self) -> Value:
        """For each lane, whether its thread is here."""

    @abstractmethod
    def load(self, where: Access, type: str, count: int, ordered: bool) -> list[Value]:
        """So many consecutive elements for each thread."""

    @abstractmethod
    def store(self, where: Access, values: list[Value], ordered: bool) -> None: ...

    @abstractmethod
    def pick(self, row: Value, lane: Value) -> Value:
        """Each thread's choice among the 32 words at an address."""

    def by_lane(self, function: Callable[[Value], list[Value]]) -> list[Value]:
        """Applies a function to `lane`, as constants if it can. It must read no new register."""
        return function(self.lane)

    @abstractmethod
    def store_own(self, address: Value, value: Value) -> None:
        """Stores into an array with an element for each thread, given the first thread's."""

    @abstractmethod
    def each(self, function: Callable[..., Value], *values: Value) -> Value:
        """Applies a function of scalars for each running thread in turn."""

    @abstractmethod
    def for_each(self, function: Callable[..., object], *values: Value) -> None: ...

    @abstractmethod
    def fault_if(self, condition: Value, outcome: Outcome) -> None: ...

    @abstractmethod
    def get_register(self, register: Register) -> Value: ...

    @abstractmethod
    def set_register(self, register: Register, value: Value, block: Block) -> None: ...

    # Blocks

    def run(self, block: Block) -> Value | None:
        """Writes a block's instructions, and gives its condition, index or `Wait`."""
        self._values, self._written = {}, {}
        self.run_steps(block)
        last = self._last(block, block.last) if block.last else None
        self.check_alignment()
        for register in self._written:
            if not self.flow.bits[register] & block.live_out:
                continue
            if register in self.saved:
                value = self.read(register).resize(max(register.bits, 8))
                self.store_own(self._home(register), value)
            else:
                self.set_register(register, self.held(register), block)
        return last

    def run_steps(self, block: Block) -> None:
        self.execute(block.steps)

    def execute(self, steps: list[Step]) -> None:
        for step in steps:
            self.instruction = step.instruction
            op = Op(self, step.instruction)
            result = step.rule.meaning(op)
            if result is not None:
                op.write(op.operand(0), result)

    def _last(self, block: Block, step: Step) -> Value:
        op = Op(self, step.instruction)
        if step.rule.arrive:
            return step.rule.arrive(op)
        if block.end == "branch":
            return op.read(0, "pred")
        index = op.read(0, "u32")
        self.fault_if(index >= len(block.successors), Outcome.INVALID_PC)
        return index

    def pause(self, block: Block, wait: Value | None) -> None:
        """Records that the threads have stopped or exited."""
        if block.end == "stop":
            point = self.flow.resume_points.index(block.successors[0])
            self.set_field("resume", self.code.constant("i32", point))
            if wait is None:
                polling = Wait.SPINNING if self.flow.spins(block) else Wait.POLLING
                wait = self.code.constant("i32", polling)
            self.set_field("wait", wait)
        elif self.flow.has_stops:
            self.set_field("wait", self.code.constant("i32", Wait.EXITED))

    # Registers

    def _home(self, register: Register) -> Value:
        address = self._share + self.saved[register]
        if self.lanes == GANG:
            return address
        return address + (self.first % GANG * max(register.bits // 8, 1)).resize(64)

    def read(self, register: Register) -> Value:
        return self.held(register)

    def held(self, register: Register) -> Value:
        """A register as it is kept, which in a gang may be the first lane's value alone."""
        if register not in self._values:
            if register in self.saved:
                value = self.load_saved(register, self._home(register), f"i{max(register.bits, 8)}")
                self._values[register] = value.resize(register.bits)
            else:
                self._values[register] = self.get_register(register)
        return self._values[register]

    def load_saved(self, register: Register, home: Value, type: str) -> Value:
        return home.load(type, self.lanes)

    def write(self, register: Register, value: Value) -> None:
        self._values[register] = value
        self._written[register] = None

    def field(self, name: str) -> Value:
        return self.worker.get(name, self.first, self.lanes)

    def set_field(self, name: str, value: Value, row: int = 0) -> None:
        index = self.first + row * limits.MAX_THREADS_PER_BLOCK if row else self.first
        self.store_own(self.worker.address(name, index), value)

    def tid(self, axis: int) -> Value:
        index = (self.first + axis * limits.MAX_THREADS_PER_BLOCK).resize(64)
        return (self.worker.launch.fixed("tids") + index * 4).load("i32", self.lanes)

    # Memory

    @property
    def shared_bytes(self) -> Value:
        return self.worker.launch.fixed("dynamic_shared") + self.program.signature.dynamic_start

    def window(self, space: str) -> tuple[Value, Value | int]:
        """Where a state space starts in the host's memory, and its size."""
        program = self.program
        if space == "const":
            start = self.code.constant("i64", program.image.constant_window)
            return start, program.image.constant_bytes
        if space == "shared":
            return self.worker.fixed("shared"), limits.MAX_SHARED_BYTES
        size = program.stack_start + program.stack_bytes * limits.MAX_THREADS_PER_BLOCK
        return self.worker.fixed("local"), size

    def host_address(self, space: str, address: Value) -> Value:
        if space in ("", "global"):
            return address.resize(64)
        # Signed, since a compiler may add a positive offset to a base below zero.
        return self.window(space)[0] + address.resize(32).resize(64, signed=True)

    def address(self, where: Access) -> Value:
        """The host tolerates a misaligned access, so a block's checks wait for one branch."""
        if where.align > 1:
            key = where.pointer.text, where.offset % where.align, where.align
            self._alignments[key] = where.pointer
        base = self.host_address(where.space, where.pointer)
        return base + where.offset if where.offset else base

    def address_of(self, target: Variable | Callee) -> Value:
        """An address in the target's own state space."""
        signature = self.program.signature
        if isinstance(target, Variable):
            if target in self.places:
                return self.places[target]
            if target in self.routine.frame:
                return self.stack + self.routine.frame[target]
            for offsets in (signature.arguments, signature.shared):
                if target in offsets:
                    return self.code.constant("i32", offsets[target])
        return self.code.constant("i64", self.program.image.addresses[target])

    # Faults

    def fault(self, outcome: Outcome) -> None:
        self.check_alignment()
        self.fault_if(self.code.constant("i1", 1), outcome)

    def check_alignment(self) -> None:
        wrong: Value | None = None
        for (_, offset, size), base in self._alignments.items():
            bits = (base + offset if offset else base).resize(32) & size - 1
            wrong = bits if wrong is None else wrong | bits
        self._alignments = {}
        if wrong is not None:
            self.fault_if(wrong.ne(0), Outcome.MISALIGNED_ADDRESS)

    def check_stack(self, top: Value) -> None:
        self.fault_if(top - self._stack_base > self.program.stack_bytes, Outcome.STACK_OVERFLOW)

    def burn_fuel(self) -> None:
        native.burn_fuel(self.worker, self.lanes)
