"""Barriers and warp operations.

Each is a stop. A thread *arrives*, leaving its words and saying what it waits for. When the
scheduler has released it, the rule's meaning works out the result from what the others left.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..ir import Value
from ..limits import MAX_THREADS_PER_BLOCK, WARP_SIZE
from ..state import BARRIERS, Outcome, Wait
from .memory import SCOPE, access
from .op import Op, join_bits, split_bits
from .table import rule

# Block barriers


def _arrive_at_barrier(op: Op) -> Value:
    threads, reduces = op.threads, bool(op.has("red"))
    op.expect(*((3, 4) if reduces else (2,) if op.has("arrive") else (1, 2)))
    if op.operands == (0,):
        return op.code.constant("i32", Wait.BLOCK)
    number = op.read(reduces, "u32")
    counted = len(op.operands) - 2 * reduces == 2
    count = op.read(reduces + 1, "u32") if counted else op.code.constant("i32", 0)
    threads.fault_if((number >= BARRIERS) | (count % WARP_SIZE).ne(0), Outcome.ILLEGAL_INSTRUCTION)
    threads.set_field("mask", count)
    if reduces:
        vote = op.read(len(op.operands) - 1, "pred")
        threads.set_field("sent", (~vote if op.has("and") else vote).resize(32))
    return number | (Wait.ARRIVAL if op.has("arrive") else Wait.BARRIER)


@rule("bar|barrier", "", "cta? sync|arrive aligned?", writes=False, arrive=_arrive_at_barrier)
def barrier(op: Op) -> None:
    """Waiting was all."""


@rule("bar|barrier", "u32", "cta? red popc aligned?", arrive=_arrive_at_barrier)
@rule("bar|barrier", "pred", "cta? red and|or aligned?", arrive=_arrive_at_barrier)
def barrier_reduction(op: Op) -> Value:
    tally = op.threads.field("answer")
    return tally if op.has("popc") else tally.eq(0) if op.has("and") else tally.ne(0)


# Warp operations

_TAGS: dict[str, int] = {}


def exchange(op: Op, words: Sequence[Value], mask: Value | None = None) -> Value:
    """Waits for the lanes of `mask`, or for all, to reach an instruction of the same name."""
    threads = op.threads
    if mask is not None:
        threads.fault_if((mask >> threads.lane & 1).eq(0), Outcome.ILLEGAL_INSTRUCTION)
    threads.set_field("mask", op.code.constant("i32", -1) if mask is None else mask)
    for index, word in enumerate(words):
        threads.set_field("sent", word, index)
    tag = _TAGS.setdefault(".".join(sorted((op.opcode, *op.modifiers, *op.types))), len(_TAGS))
    return op.code.constant("i32", Wait.WARP | tag << 4 | len(words))


def received(op: Op, lane: Value, word: int = 0) -> Value:
    """A word that another lane of this warp sent."""
    return op.threads.pick(_row_address(op, word), lane)


def _row_address(op: Op, word: int) -> Value:
    start = (op.threads.first & -WARP_SIZE) + word * MAX_THREADS_PER_BLOCK
    return op.threads.worker.address("received", start)


def received_row(op: Op, word: int = 0) -> Value:
    """A word of each lane of this warp, as one vector."""
    return _row_address(op, word).load("i32", WARP_SIZE)


def _sending(operands: int) -> Callable[[Op], Value]:
    """Sends the second operand, if it is not the last. The last is the member mask."""

    def arrive(op: Op) -> Value:
        op.expect(operands)
        words = []
        if operands > 2:
            value = op.read(1, "pred" if op.opcode == "vote" else f"b{op.bits}")
            words = split_bits(value.resize(max(value.bits, 32)), 32)
        return exchange(op, words, op.read(operands - 1, "b32"))

    return arrive


@rule("bar", "", "warp sync", writes=False, arrive=_sending(1))
def warp_barrier(op: Op) -> None:
    """Waiting was all."""


@rule("activemask", "b32", arrive=lambda op: op.code.constant("i32", Wait.CONVERGENCE))
def active_mask(op: Op) -> Value:
    op.expect(1)
    return op.threads.field("answer")


@rule("elect", "", "sync", arrive=_sending(2))
def elect(op: Op) -> list[Value]:
    leader = op.threads.field("answer").apply("cttz", flag=True)
    return [leader, leader.eq(op.threads.lane)]


def shuffle_source(op: Op, lane: Value) -> tuple[Value, Value]:
    """The lane that a shuffle reads, and whether the one asked for was in range."""
    b, c = op.read(2) & 31, op.read(3)
    segment = c >> 8 & 31
    bound = lane & segment | c & 31 & ~segment
    if op.has("up"):
        source = lane - b
        valid = source.compare("sge", bound)
    else:
        mode = op.has("down", "bfly")
        source = lane + b if mode == "down" else lane ^ b if mode else lane & segment | b & ~segment
        valid = source <= bound
    return valid.select(source, lane), valid


@rule("shfl", "b32", "sync up|down|bfly|idx", arrive=_sending(5))
def shuffle(op: Op) -> list[Value]:
    """What a lane that does not take part supplies is undefined. Here it is zero."""

    def result(lane: Value) -> list[Value]:
        source, valid = shuffle_source(op, lane)
        takes_part = (op.threads.field("answer") >> source & 1).ne(0)
        return [takes_part.select(received(op, source), 0), valid]

    is_fixed = all(isinstance(operand, int) for operand in op.operands[2:4])
    return op.threads.by_lane(result) if is_fixed else result(op.threads.lane)


@rule("vote", "pred", "sync all|any|uni", arrive=_sending(3))
@rule("vote", "b32", "sync ballot", arrive=_sending(3))
def vote(op: Op) -> Value:
    members = op.threads.field("answer")
    ballot = received_row(op).ne(0).to_bitmask() & members
    if op.has("ballot"):
        return ballot
    if op.has("any"):
        return ballot.ne(0)
    return ballot.eq(members) if op.has("all") else ballot.eq(members) | ballot.eq(0)


@rule("match", "b32|b64", "sync any|all", arrive=_sending(3))
def match(op: Op) -> list[Value]:
    row = join_bits([received_row(op, word) for word in range(op.bits // 32)])
    members = op.threads.field("answer")
    equal = op.threads.each(lambda own: row.eq(own).to_bitmask(), op.read(1)) & members
    return [equal] if op.has("any") else [equal.eq(members).select(members, 0), equal.eq(members)]


_IDENTITIES = {
    **{"add": 0, "or": 0, "xor": 0, "and": -1},
    **{"umin": -1, "umax": 0, "smin": 2**31 - 1, "smax": -(2**31)},
}


@rule("redux", "u32|s32", "sync add|min|max", arrive=_sending(3))
@rule("redux", "b32", "sync and|or|xor", arrive=_sending(3))
def reduce(op: Op) -> Value:
    name, row = op.has(*_IDENTITIES) or op.type[0] + op.has("min", "max"), received_row(op)
    return op.threads.each(
        lambda members: members.to_flags().select(row, _IDENTITIES[name]).reduce(name),
        op.threads.field("answer"),
    )


# An mbarrier's 64 bits: arrivals pending in the low word, above them those expected in each phase,
# and the phase's parity at the top. An arrival's token is the value before it.

_PHASE = 1 << 63


def _barrier_address(op: Op, index: int) -> Value:
    return op.threads.address(access(op, index, 8))


@rule("mbarrier", "b64", "init shared?", writes=False)
def initialise_barrier(op: Op) -> None:
    op.expect(2)
    count = op.read(1, "u32")
    op.threads.fault_if(count - 1 >= 2**20 - 1, Outcome.ILLEGAL_INSTRUCTION)
    op.threads.store(access(op, 0, 8), [join_bits([count, count])], False)


@rule("mbarrier", "b64", "inval shared?", writes=False)
def invalidate_barrier(op: Op) -> None:
    op.expect(1)
    op.threads.store(access(op, 0, 8), [op.code.constant("i64", 0)], False)


def _arrive(address: Value, count: Value, drops: bool = False) -> Value:
    old = address.load("i64")
    pending, upper = split_bits(old, 32)
    pending, upper = pending - count, upper - count if drops else upper
    next_phase = join_bits([upper & 2**31 - 1, upper]) ^ _PHASE
    address.store(pending.eq(0).select(next_phase, join_bits([pending, upper])))
    return old


@rule(
    "mbarrier",
    "b64",
    f"arrive|arrive_drop noComplete? release|relaxed? {SCOPE}? shared?",
    pure=False,
)
def arrive_on_barrier(op: Op) -> Value:
    op.expect(2, 3)
    count = op.read(2, "u32") if len(op.operands) == 3 else op.code.constant("i32", 1)
    drops = bool(op.has("arrive_drop"))
    return op.threads.each(lambda at, n: _arrive(at, n, drops), _barrier_address(op, 1), count)


@rule("cp", "b64", "async mbarrier arrive noinc? shared?", writes=False)
def arrive_after_copies(op: Op) -> None:
    """Without `.noinc`, the arrival that it adds and the one that it makes cancel."""
    op.expect(1)
    if op.has("noinc"):
        op.threads.each(_arrive, _barrier_address(op, 0), op.code.constant("i32", 1))


@rule(
    "mbarrier", "b64", f"test_wait|try_wait parity? acquire|relaxed? {SCOPE}? shared?", polls=True
)
def test_barrier(op: Op) -> Value:
    op.expect(*((3, 4) if op.has("try_wait") else (3,)))
    (state,) = op.threads.load(access(op, 1, 8), "i64", 1, True)
    awaited = op.read(2, "u32").resize(64) << 63 if op.has("parity") else op.read(2)
    return ((state ^ awaited) & _PHASE).ne(0)


@rule("mbarrier", "b64", "pending_count")
def pending_count(op: Op) -> Value:
    return op.sources(1)[0].resize(32)
