"""Carries out a warp's memory request. No address is used before it is checked against a region."""

from typing import Any

from pytest_cudagrader.device.emulator.runtime import races, trials
from pytest_cudagrader.device.emulator.runtime.atomics import add_floats, add_halves, combine
from pytest_cudagrader.device.emulator.runtime.counting import count, learn_pattern, repeats_pattern
from pytest_cudagrader.device.emulator.runtime.events import (
    ask,
    report,
    report_overrun,
    use_undefined,
)
from pytest_cudagrader.device.emulator.runtime.layout import (
    ALL_LANES,
    DATA,
    GLOBAL_SHIFT,
    LANES,
    PLANE_BYTES,
    REGIONS,
    WINDOW_REGIONS,
    WINDOW_SHIFT,
    Action,
    Atomic,
    Fault,
    Memory,
    Service,
    Status,
)
from pytest_cudagrader.device.emulator.runtime.pointers import (
    Record,
    address_of,
    block_at,
    copy,
    first_lane,
    inlined,
    launch_at,
    native,
    peek,
    poke,
    region_at,
    site_at,
)

REFUSED, HALF = -1, LANES // 2
# A warp whose polling score (`WARP.polls`) reaches this without changing memory is taken to be
# waiting for another thread.
SPINNING = 512


@inlined("int")
def region_number(address: int) -> int:
    """The number of the region that an address names, or 0 (an empty region) if it names none."""
    if 0 <= address < 1 << 32:
        return address >> WINDOW_SHIFT
    number = address >> GLOBAL_SHIFT
    return number if WINDOW_REGIONS <= number < REGIONS else 0


@inlined("site region")
def is_allowed(site: Record, region: Record) -> Any:
    """Whether the site may use the region: the right memory, and no write to constant memory."""
    if site.memory != Memory.GENERIC and site.memory != region.memory:
        return False
    return site.action == Action.LOAD or region.memory != Memory.CONSTANT


@native("region")
def is_all_written(region: Record) -> Any:
    for start in range(0, region.size, 256):
        whole = 0xFF
        for place in range(start, min(start + 256, region.size)):
            whole &= peek(region.written + place, 1)
        if whole != 0xFF:
            return False
    return True


@inlined("warp region")
def is_whole(warp: Record, region: Record) -> Any:
    """Whether the block has written all of a shared array, checked once between barriers."""
    block = block_at(warp.block, 0)
    if region.whole_in != block.serial and region.examined_in != block.epoch:
        region.examined_in = block.epoch
        if launch_at(warp.launch, 0).resident == 1 and is_all_written(region):
            region.whole_in = block.serial
    return region.whole_in == block.serial


@inlined("warp site region int int int")
def load(
    warp: Record, site: Record, region: Record, position: int, spacing: int, width: int
) -> int:
    """Copy each lane's value to `WARP.data`. Returns the lanes that read unwritten bytes.

    `position` is the first active lane's offset in the region. `spacing` is the distance between
    the lanes' own copies of local memory, and 0 for other memories.
    """
    rest, undefined, target = site.lanes, 0, address_of(warp) + DATA
    ones = -1 if width == 8 else (1 << 8 * width) - 1
    data, written = region.data, region.written
    if region.memory == Memory.SHARED and is_whole(warp, region):
        written = 0
    if rest == ALL_LANES and not spacing:
        # The usual cases, as straight loops that LLVM can unroll.
        whole, low, high = -1, data + position, data + position + site.delta[HALF]
        if site.step == width:
            copy(target, low, HALF * width)
            copy(target + HALF * width, high, HALF * width)
        elif site.step == 0:
            first, second = peek(low, width), peek(high, width)
            for lane in range(HALF):
                poke(target + lane * width, width, first)
                poke(target + (HALF + lane) * width, width, second)
        else:
            for lane in range(LANES):
                poke(target + lane * width, width, peek(low + site.delta[lane], width))
        if not written:
            return 0
        for lane in range(LANES):
            whole &= peek(written + position + site.delta[lane], width)
        if whole & ones == ones:
            return 0
    while rest:
        lane = first_lane(rest)
        rest &= rest - 1
        place = position + site.delta[lane] + lane * spacing
        poke(target + lane * width, width, peek(data + place, width))
        if written and peek(written + place, width) != ones:
            undefined |= 1 << lane
    return undefined


@inlined("warp site region int int int int int")
def store(
    warp: Record,
    site: Record,
    region: Record,
    number: int,
    position: int,
    spacing: int,
    undefined: int,
    width: int,
) -> None:
    """Write each lane's value from `WARP.data`, check for races, and mark the bytes written."""
    thread, oldest = races.now(warp) + warp.index * LANES, races.oldest_stamp(warp, region)
    data, written, shift = region.data, region.written, region.shift
    source, rest = address_of(warp) + DATA, site.lanes
    if (
        site.step == width == 1 << shift
        and region.tracked
        and races.note_fresh_stores(warp, site, region, number, position)
    ):
        for half in range(2):
            place = position + site.delta[half * HALF]
            copy(data + place, source + half * HALF * width, HALF * width)
            for lane in range(HALF if written else 0):
                poke(written + place + lane * width, width, -1)
        return
    while rest:
        lane = first_lane(rest)
        rest &= rest - 1
        place = position + site.delta[lane] + lane * spacing
        value = peek(source + lane * width, width)
        if region.tracked:
            unchanged = value == peek(data + place, width)
            for cell in range(place >> shift, place + width >> shift):
                races.note_store(warp, region, number, thread + lane, cell, oldest, unchanged)
        poke(data + place, width, value)
        if written:
            poke(written + place, width, (undefined >> lane & 1) - 1)


@native("warp site region int int int")
def update(
    warp: Record, site: Record, region: Record, number: int, position: int, spacing: int
) -> int:
    """Carry out an atomic, lane by lane. Returns the lanes that found unwritten bytes."""
    launch, operands, width = launch_at(warp.launch, 0), address_of(warp) + DATA, site.width
    thread, oldest = races.now(warp) + warp.index * LANES, races.oldest_stamp(warp, region)
    ones = -1 if width == 8 else (1 << 8 * width) - 1
    rest, undefined, changes = site.lanes, 0, 0
    # A repeated poll, with no memory changed since, has no new release to acquire.
    poll = ((launch.changes * 1_000_003 + number) * 1_000_003 + position) * 1_000_003 + rest
    news, warp.last_poll = poll != warp.last_poll, poll
    while rest:
        lane = first_lane(rest)
        rest &= rest - 1
        place = position + site.delta[lane] + lane * spacing
        old, value = peek(region.data + place, width), peek(operands + lane * width, width)
        if site.operation == Atomic.FLOAT_ADD:
            new = add_floats(old, value, width, region.memory == Memory.GLOBAL)
        elif site.operation == Atomic.HALF_ADD or site.operation == Atomic.BRAIN_FLOAT_ADD:
            new = add_halves(old, value, site.operation == Atomic.HALF_ADD) & ones
        else:
            replacement = peek(operands + PLANE_BYTES + lane * width, width)
            new = combine(site.operation, width, old, value, replacement) & ones
        if launch.fenced and (news or new != old):
            writes = old == value if site.operation == Atomic.CAS else site.operation != Atomic.READ
            roles = writes << LANES + lane | site.result_used << lane
            ask(warp, Service.SYNCHRONISE, warp.address[lane] + site.offset, roles)
        if region.tracked:
            for cell in range(place >> region.shift, place + width >> region.shift):
                races.note_atomic(warp, region, number, thread + lane, cell, oldest)
        poke(region.data + place, width, new)
        poke(operands + lane * width, width, old)
        changes += new != old
        if region.written:
            undefined |= (peek(region.written + place, width) != ones) << lane
            if site.operation != Atomic.READ:
                poke(region.written + place, width, -1)
    if changes:
        launch.changes += 1
        warp.polls = -site.polls
    return undefined


@native("warp site region int int int int")
def store_any_width(
    warp: Record, site: Record, region: Record, number: int, position: int, spacing: int, bad: int
) -> None:
    # Constant widths let LLVM make a tight loop for each of the usual two.
    if site.width == 4:
        store(warp, site, region, number, position, spacing, bad, 4)
    elif site.width == 8:
        store(warp, site, region, number, position, spacing, bad, 8)
    else:
        store(warp, site, region, number, position, spacing, bad, site.width)
    launch_at(warp.launch, 0).changes += 1
    warp.polls = 0


@inlined("warp site region int int int")
def load_any_width(
    warp: Record, site: Record, region: Record, number: int, position: int, spacing: int
) -> int:
    if region.tracked and not races.defer_loads(warp, site, region, number, position):
        races.note_loads(warp, site, region, number, position)
    if site.width == 4:
        return load(warp, site, region, position, spacing, 4)
    if site.width == 8:
        return load(warp, site, region, position, spacing, 8)
    return load(warp, site, region, position, spacing, site.width)


@native("warp int int int int")
def serve(warp: Record, number: int, lanes: int, request: int, undefined: int) -> int:
    """Count and carry out a request whose lanes all make valid accesses to one region.

    Returns the lanes whose result is undefined. For any other request, accesses nothing and returns
    REFUSED.
    """
    launch = launch_at(warp.launch, 0)
    site = site_at(launch.sites, number)
    if not repeats_pattern(site, warp, lanes):
        if launch.deferred_count and site.deferred_in == block_at(warp.block, 0).epoch:
            races.catch_up(launch)
        learn_pattern(site, warp, lanes)
    address, size = warp.address[first_lane(lanes)] + site.offset, site.width
    index = region_number(address)
    region = region_at(launch.regions, index)
    offset = address - region.base
    inside = 0 <= offset < region.size and -site.low <= offset <= region.size - size - site.high
    misaligned = (address + site.lead | site.skew) & site.alignment
    if not inside or misaligned or not is_allowed(site, region):
        return REFUSED
    if not region.prepared or site.width < 1 << region.shift:
        races.catch_up(launch)
        ask(warp, Service.PREPARE_REGION, index, site.width)
    needs_shadow = site.action != Action.LOAD and region.memory != Memory.LOCAL
    if needs_shadow and not region.tracked and not launch.on_trial:
        ask(warp, Service.PREPARE_REGION, index, -site.width)
    if launch.status == Status.SERVICE_FAILED:
        return 0
    region.seen |= site.action
    is_on_trial = launch.on_trial and region.memory == Memory.GLOBAL
    if is_on_trial and not trials.may_go_ahead(launch, site, region, offset):
        return 0
    if site.priced_size:
        count(warp, site, number, index, region.memory, address + site.priced_shift, request)

    position, spacing, slot = offset, 0, block_at(warp.block, 0).slot
    if region.memory == Memory.SHARED:
        position += slot * region.stride
        if site.action != Action.LOAD:
            region.changed_in = block_at(warp.block, 0).epoch
            if launch.deferred_count:
                races.catch_up(launch)
    elif region.memory == Memory.LOCAL:
        spacing = region.stride
        position += (slot * launch.warps_per_block + warp.index) * LANES * spacing
    # Local memory holds what would not fit in registers, so it may hold undefined values too.
    if undefined & lanes and not (spacing and site.action == Action.STORE):
        use_undefined(warp, number, undefined & lanes)
        undefined = 0
    if site.action == Action.STORE:
        store_any_width(warp, site, region, number, position, spacing, undefined)
        return 0
    if site.action == Action.LOAD:
        found = load_any_width(warp, site, region, number, position, spacing)
    else:
        found = update(warp, site, region, number, position, spacing)
    rest = found
    while rest:
        lane = first_lane(rest)
        rest &= rest - 1
        warp.origin_site[lane], warp.origin_address[lane] = number, address + site.delta[lane]
    combines = site.operation != Atomic.EXCH and site.operation < Atomic.READ
    if found and site.action == Action.ATOMIC and combines:
        use_undefined(warp, number, found)
    return found


@native("warp int int int")
def serve_apart(warp: Record, number: int, lanes: int, undefined: int) -> int:
    """Carry out a request that `serve` refused, one region at a time.

    Lanes at fault are reported; they read zeros and write nothing. An address must be a multiple of
    the access's size (PTX ISA, "Addresses as Operands").
    """
    launch = launch_at(warp.launch, 0)
    site, request, found = site_at(launch.sites, number), lanes, 0
    size = site.width
    for lane in range(LANES):
        address = warp.address[lane] + site.offset
        region = region_at(launch.regions, region_number(address))
        if not lanes >> lane & 1:
            continue
        if not 0 <= address - region.base <= region.size - size:
            report_overrun(warp, number, lane, address, region_number(address))
        elif address + site.lead & site.alignment:
            report(warp, Fault.MISALIGNED, number, lane, address, -1, 0)
        elif not is_allowed(site, region):
            report(warp, Fault.WRONG_MEMORY, number, lane, address, -1, 0)
        else:
            continue
        lanes &= ~(1 << lane)
        poke(address_of(warp) + DATA + lane * size, size, 0)
    while lanes:
        index, together = region_number(warp.address[first_lane(lanes)] + site.offset), 0
        for lane in range(LANES):
            together |= (region_number(warp.address[lane] + site.offset) == index) << lane
        found |= max(serve(warp, number, lanes & together, request, undefined), 0)
        lanes, request = lanes & ~together, 0
    return found


@native("warp int int")
def request(warp: Record, number: int, masks: int) -> int:
    """Carry out the load, store or atomic at site `number`: the entry point for compiled kernels.

    `masks` has the active lanes in its low 32 bits, and the lanes whose operands are undefined in
    its high 32. Returns the lanes whose result is undefined.
    """
    lanes, undefined = masks & ALL_LANES, masks >> LANES & ALL_LANES
    found = serve(warp, number, lanes, lanes, undefined)
    if found == REFUSED:
        found = serve_apart(warp, number, lanes, undefined)
    site = site_at(launch_at(warp.launch, 0).sites, number)
    if site.polls:
        address = warp.address[first_lane(lanes)]
        warp.polls = warp.polls + site.polls if address == site.last_address else 0
        site.last_address = address
        if warp.polls >= SPINNING:
            warp.horizon = -1
    return found
