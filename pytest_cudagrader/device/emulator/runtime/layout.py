"""The records and constants that Python, the native runtime and compiled kernels share."""

from enum import IntEnum
from typing import Any

import numpy as np

from pytest_cudagrader.system.limits import CHECKED_AXES

LANES = 32
ALL_LANES = (1 << LANES) - 1

# An address names its region in its high bits, and regions start in the middle of their range, so
# an index that is far out, either way, still names the array that it was meant for. Shared, local
# and constant variables have addresses below 2**32, since PTX may keep those in 32-bit registers.
WINDOW_SHIFT = 22
WINDOW_REGIONS = 1 << (32 - WINDOW_SHIFT)
GLOBAL_SHIFT = 40
REGIONS = 1 << 16

# A stamp says who made an access and when: [block serial | clock | thread]. Serials rise across
# launches, so shadow memory never needs clearing. The clock ticks at each synchronisation.
THREAD_BITS = 10
CLOCK_BITS = 28
SERIAL_SHIFT = THREAD_BITS + CLOCK_BITS
LAST_SERIAL = (1 << (63 - SERIAL_SHIFT)) - 2

# Shadow memory has one plane of (stamp, detail) pairs for each of these five roles.
WRITER, FIRST_READER, LAST_READER, FIRST_ATOMIC, LAST_ATOMIC = range(5)
PLANES = 5
# A detail has a site's number in its low bits. From WRITERS_SHIFT up, a store's detail has the
# lanes that all stored the same value.
SITE_MASK = (1 << 30) - 1
WRITERS_SHIFT = 31

# Before a group of cells needs those planes, it has a list of runs; see `runs`.
GROUP_SHIFT, RUN_SLOTS, SPELT_OUT = 5, 6, (1 << THREAD_BITS) - 1
MOST_PIECES = 4

# The cache model has a stamp for each line of an allocation, and a counter for each bucket: the
# bytes whose atomics one unit of L2 carries out. See `caches`.
LINE_SHIFT, BUCKET_SHIFT = 7, 9
# Buckets count in fifths of an atomic's turn.
FIFTHS = 5
# The cycles that a load takes from each level, measured by benchmarks/ladders/fitted/waits.py.
L1_CYCLES, L2_CYCLES, DRAM_CYCLES = 33, 270, 680

# Each byte of memory has a flag: 0 if nothing has written it, WRITTEN if it holds a defined value, and
# otherwise the tag of an undefined one. See `undefined`.
WRITTEN = 0xFF

# An entry of `LAUNCH.touched` has a region's number, and below it the bits of `REGION.seen`.
SEEN_BITS = 3
TALLIES_PER_SITE = 4
# A site has a row for each of so many ways: 32 active lanes, 16 or more, and so on down to 1. Each
# keeps its own address pattern, since the steps of a reduction would otherwise all seem new.
WAYS = 6
MOST_FAULTS = 256
MOST_SMS = 1024
EXIT = -1
NO_BLOCK = 1 << 30
IRREGULAR = -1
PLANE_BYTES = LANES * 8


class Memory(IntEnum):
    """The state space of a region or a site. A GENERIC site may address any of the others."""

    GENERIC = 0
    GLOBAL = 1
    SHARED = 2
    LOCAL = 3
    CONSTANT = 4


class Action(IntEnum):
    """What a site does. LOAD, STORE and ATOMIC are also the bits of `REGION.seen`."""

    LOAD = 1
    STORE = 2
    ATOMIC = 4
    BARRIER = 5
    GRID_BARRIER = 6
    COLLECTIVE = 7
    FENCE = 8
    BRANCH = 9
    PRINT = 10
    MALLOC = 11
    FREE = 12
    TRAP = 13
    CHECK = 14


class Atomic(IntEnum):
    """The operation of an atomic or a warp reduction. The runtime relies on this order."""

    NONE = 0
    ADD = 1
    FLOAT_ADD = 2
    INC = 3
    DEC = 4
    AND = 5
    OR = 6
    XOR = 7
    MIN = 8
    MAX = 9
    UNSIGNED_MIN = 10
    UNSIGNED_MAX = 11
    EXCH = 12
    CAS = 13
    HALF_ADD = 14
    BRAIN_FLOAT_ADD = 15
    # A load and a store that have a memory order.
    READ = 16
    WRITE = 17


class Collective(IntEnum):
    """The operation of a warp collective or a barrier.

    `redux` uses an `Atomic` instead, so these numbers start above all of `Atomic`'s.
    """

    SYNC = 20
    UP = 21
    DOWN = 22
    BFLY = 23
    IDX = 24
    ALL = 25
    ANY = 26
    UNI = 27
    BALLOT = 28
    POPC = 29
    MATCH_ANY = 30
    MATCH_ALL = 31


class Unit(IntEnum):
    """What a block asks of its SM: the places in `BLOCK.demand` and `COST.demand`."""

    INSTRUCTIONS = 0
    INTEGER = 1
    MULTIPLY = 2
    FLOAT32 = 3
    FLOAT64 = 4
    SPECIAL = 5
    L1_PASSES = 6
    L2_SECTORS = 7


UNITS = len(Unit)


class Collision(IntEnum):
    """How an atomic fares when several lanes of its warp update one address."""

    # The lanes take turns.
    QUEUES = 0
    # The warp combines its operands, and updates memory once.
    COMBINES = 1
    # Each lane repeats a compare-and-swap until its own succeeds.
    RETRIES = 2


class Fault(IntEnum):
    """The kinds of defect that the runtime records."""

    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    WRONG_MEMORY = 3
    RACE = 4
    UNDEFINED = 5
    # As UNDEFINED, for a value that has been through memory. `other_stamp` has its tag.
    USES_TAG = 6
    BARRIER_MISMATCH = 7
    SKIPPED = 8
    NOT_IN_MASK = 9
    NEVER_ARRIVES = 10
    # Only in a checked build.
    PAST_AXIS = 11
    WRAPS = 12
    RAISES = 13


class Status(IntEnum):
    """Why a launch was stopped, or RUNNING if nothing has stopped it."""

    RUNNING = 0
    OUT_OF_BUDGET = 1
    DEADLOCK = 2
    TRAPPED = 3
    OUT_OF_STAMPS = 4
    SERVICE_FAILED = 5
    # A trial that skips its stores would read them back; or it has no room to undo more.
    NEEDS_STORES = 6
    OUT_OF_UNDO = 7
    ENDLESS = 8


class Replay(IntEnum):
    """Which value the racing loads of a repeated launch see; see `racing_values`."""

    NONE = 0
    OLD = 1
    NEW = 2


class Service(IntEnum):
    """What native code asks Python to do."""

    PREPARE_REGION = 1
    EXECUTE = 2
    # Lanes differ in a register that the kernel's code takes them to agree in.
    RECOMPILE = 3
    # A block has run for long, and may be in an endless loop.
    EXAMINE_LOOP = 4
    # A lane stores an undefined value, whose origin has no tag yet.
    TAG_ORIGIN = 5
    # A region that was wholly written needs its flags again.
    ADD_FLAGS = 6
    # A launch that may be repeated is about to write to a region for the first time.
    KEEP_ORIGINAL = 7


def _record(integers: str, **arrays: tuple[str, Any]) -> np.dtype[np.void]:
    """A C-like record type: the given arrays, then an int64 for each name in `integers`."""
    fields = [(name, *array) for name, array in arrays.items()]
    fields += [(name, "i8", ()) for name in integers.split()]
    plain = np.dtype(fields, align=True)
    # Whole cache lines keep every vector in a table of records aligned. An odd number of them keeps
    # one field of all its records from crowding into the same few sets of the processor's cache.
    fields.append(("padding", "u1", 64 * (plain.itemsize // 64 + 1 | 1) - plain.itemsize))
    return np.dtype(fields, align=True)


# One allocation or variable. `written` has a flag for each byte of `data`, or is 0 once all are
# written. Shared and local regions hold one copy per resident block or thread, `stride` bytes
# apart. A shadow cell covers `1 << shift` bytes. Reads are left out of the shadow unless `tracked`.
# For shared memory, `changed_in` and `examined_in` are barrier epochs, and `whole_in` is the serial
# of a block that has written the whole region. `lines` and `buckets` are the cache model's, and
# `heads`, `runs` and `groups` belong to `runs`. A trial sets `written` aside, in `hidden_written`.
REGION = _record(
    "base size data written memory stride shadow cells shift tracked seen prepared"
    " changed_in examined_in whole_in lines buckets heads runs groups hidden_written"
)

# One instruction that calls the runtime. `line` is equal for sites on one source line. The fields
# from `lanes` on describe the latest address pattern, which most requests repeat: each lane's
# distance from the first, the lanes in address order, and the cost for each alignment. `step`
# is the distance between neighbours in each half of a full warp, if that is constant.
# `run_low` and `run_high` bound the pattern's `runs` of bytes with no whole sector missing, and
# `passes` is what L1 needs to serve it; `runs` is 0 until they are worked out.
# The address of the whole vector, `lead` bytes on from the site's, must have no bit of `alignment`.
# The site is `armed` for the alignments whose bits are set there: a request with the `pattern`, from
# `lowest` to `highest`, is then known to be valid in `region`, and to count in `tally`. `pieces` are
# the stretches of neighbouring lanes that use neighbouring elements, if the pattern has only a few.
# `tag` is for the undefined values that the site has read from `tagged_region` in this launch.
# `is_strong`, `is_flag` and `synchronises` are for volatile accesses; see `sites.describe_flags`.
SITE = _record(
    "leader pattern armed lowest highest region tally offset priced_shift priced_size action width"
    " is_replayed synchronises"
    " lanes active step polls deferred_in runs passes pieces operation memory line resume precedes_swap"
    " result_used low high skew distinct outer last_address priced_memory lead alignment collision"
    " block_scope tag tagged_region is_strong is_flag",
    piece_lane=("i1", MOST_PIECES),
    piece_length=("i1", MOST_PIECES),
    run_low=("i8", LANES),
    run_high=("i8", LANES),
    bank_load=("i1", LANES),
    delta=("i8", LANES),
    order=("i1", LANES),
    cost=("i1", 32),
    needed=("i1", 32),
)
# The vector part of a leading site's addresses, as kernels leave it. `first` is that of the first
# active lane, and `pattern` changes whenever the lanes or their distances from it do.
STAGE = _record("first lanes pattern", address=("i8", LANES), delta=("i8", LANES))

# The counters of one site in one region, with the addresses of the most wasteful request. Those
# from `l1_passes` on are described in `records.work`.
TALLY = _record(
    "region requests sparse_requests lanes cost needed worst_excess worst_lanes"
    " l1_passes l2_reads l2_rereads l2_writes l2_read_lines l2_write_lines"
    " dram_reads dram_rereads dram_writes collisions",
    worst=("i8", LANES),
)
# A load from shared memory that the shadow has not been told of; see `races.defer_loads`.
DEFERRED_WORDS, MOST_DEFERRED = 5, 8192
# `agreed` points to `agreed_count` pairs: a register's place in the frame, and its bytes in a lane.
EDGE = _record("taken following site agreed agreed_count")
# What one run of a basic block costs a warp; see `costs.blocks.BlockCost`.
COST = _record("cycles rounds awaits leaves", demand=("i8", UNITS))
# A launch counts, for each basic block: its runs, their active lanes, and those that went both ways.
COUNTS = 3
# What a warp or a block has acquired and fenced, and each lane of a warp; see `ordering`.
TEAM = _record(
    "epoch acquired acquired_next fence fence_next releases",
    **dict.fromkeys(
        ("own_acquired", "own_fence", "warp_epoch", "block_epoch", "release"), ("i8", LANES)
    ),
)
# The first occurrence of a fault. A check's has its `subscript` and the array's `extent`. `lowest`
# and `highest` bound the indices of all occurrences, or in their first place the addresses.
FAULT = _record(
    "kind site other_site serial thread other_stamp address",
    **dict.fromkeys(("subscript", "extent", "lowest", "highest"), ("i8", CHECKED_AXES)),
)

# Sets of lanes, each under a key: the basic block that they are at, or the site at which they wait.
GROUPS = _record("count", key=("i8", LANES), lanes=("i8", LANES))

# One warp's state. Kernels pass values in `data`, and `address` has a new pattern's. `horizon` is the first
# basic block at which other lanes are ready. `origin_*` say where each lane's last undefined value
# began, and `synced[32 * a + b]` is the stamp before which lane b's accesses are visible to lane a.
# `undefined_address` has the lanes of a store or an atomic whose address is undefined.
# The fields from `time` on belong to `clocks`, and `turn_fills` to `caches`.
WARP = _record(
    "launch block frame index threads live fuel horizon polls epoch ready parked waiting"
    " at_barrier at_collective predicate new_undefined operand_undefined result_undefined last_block"
    " last_lanes team last_poll turn_fills time loaded_at plain_time plain_loaded_at slowest_miss misses"
    " undefined_address",
    address=("i8", LANES),
    data=("i8", 4 * LANES),
    operands=("i8", 4 * LANES),
    result=("u4", LANES),
    tid=("u4", 3 * LANES),
    site=("i8", LANES),
    exit_block=("i8", LANES),
    origin_site=("i8", LANES),
    origin_address=("i8", LANES),
    origin_lane=("u1", LANES),
    origin_tag=("u1", LANES),
    synced=("i8", LANES * LANES),
)
# One block of threads. `start` and `epoch` are the stamps of its beginning and its latest barrier.
# `working` has a bit for each of the block's warps that has used memory.
BLOCK = _record(
    "slot serial start barriers epoch votes sectors working epoch_fills team",
    demand=("i8", UNITS),
    ctaid=("u4", 3),
)
# `heaviest` has the most that any one block asked of each unit, and `squares` the sum of the
# squares of the blocks' instructions. A checked build runs `on_trial`, and leaves each axis's indices
# and extents in `subscripts`; see `trials`.
# `way_rows` is the distance between a site's ways, or 0 if it has only one.
# The fields from `replay` to `log_mask` belong to `racing_values`.
# `stored_tags` marks the tags that it has stored in global memory, if it `stores_undefined` there.
# `tracked` lists the regions that it may write, `touched` those that it used, and `tallied` the
# tallies. The fields from `executed` to `total_plain_time` are all that its record depends on here.
LAUNCH = _record(
    "kernel entry service regions windows sites site_count way_rows stages tallies edges faults fault_count"
    " parameters blocks warps warps_per_block resident total_blocks first_serial start clock grid_clock"
    " fenced changes budget block_budget checkpoint status stopped_warp cleared cleared_count zeroed"
    " zeroed_count sms busy_blocks dynamic_shared_bytes deferred deferred_count muted workspace costs counts"
    " l1_share l2_share l2_lines l1_fills l2_fills cached_from on_trial undo undo_count tracked"
    " tracked_count tracks_all keeps_cells touched touched_count tallied tallied_count"
    " buckets bucket_mask arena arena_end searches fill stores_undefined"
    " keeps_originals replay replay_failed grid_barriers log log_end log_buckets log_mask"
    " executed working_warps hottest_bucket longest_time total_time longest_plain_time total_plain_time",
    subscripts=("i8", 2 * CHECKED_AXES * LANES),
    heaviest=("i8", UNITS),
    squares=("f8", ()),
    sm_sectors=("i8", MOST_SMS),
    grid=("u4", 3),
    block=("u4", 3),
    stored_tags=("u1", WRITTEN + 1),
)


def offset_of(record: np.dtype[np.void], field: str) -> int:
    assert record.fields is not None
    return int(record.fields[field][1])


DATA = offset_of(WARP, "data")
