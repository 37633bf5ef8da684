"""How the device alters the data of a run that tests whether it does the work."""

from pytest_cudagrader.records.exchanges import Way
from pytest_cudagrader.records.pipes.wire import Message


class Patch(Message):
    """Replaces bytes in exchanges of one way and size.

    `mask` has a packed flag for each byte, or is empty for all of them. They become `new`, or SPOILT
    if that is empty. The patch applies wherever the masked bytes have the digest `old`, or else to
    one `occurrence` among the exchanges of its way and size, counted from 0, whatever that holds.
    """

    way: Way
    size: int
    mask: bytes = b""
    new: bytes = b""
    old: bytes = b""
    occurrence: int | None = None


class FaultInjection(Message):
    """The `patches`, and whether to `garble`: to spoil every download whose digest is not `spared`.

    Unless `unwritten_fill` is 0, kernels read unwritten memory as bytes of that value. Its low four bits
    vary from byte to byte, but for 0xFF.
    """

    patches: tuple[Patch, ...] = ()
    garble: bool = False
    spared: frozenset[bytes] = frozenset()
    unwritten_fill: int = 0
