"""Messages between our processes: a JSON header, then a payload of bytes. Never pickle."""

from collections.abc import Callable
from functools import cache
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import MessageTooLong, ProtocolError

T = TypeVar("T")
# A payload up to this size follows its header in the same frame, after a NUL, which JSON never has.
INLINE_BYTES = 1 << 14


class Message(BaseModel):
    """The base of every header: immutable, with unknown fields refused and bytes sent as hex."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_bytes="hex", val_json_bytes="hex"
    )


def header_of(message: Message) -> bytes:
    return message.__pydantic_serializer__.to_json(message)


def frames_of(message: Message, payload: bytes | memoryview = b"") -> list[bytes | memoryview]:
    header = header_of(message)
    is_small = memoryview(payload).nbytes <= INLINE_BYTES
    return [b"\0".join((header, payload))] if is_small else [header, payload]


def receive_frames(connection: Connection) -> list[bytes | memoryview]:
    """One message as it was sent, for passing on unread."""
    first = connection.recv_bytes()
    return [first] if b"\0" in first else [first, connection.recv_bytes()]


@cache
def reader(incoming: Any) -> TypeAdapter[Any]:
    return TypeAdapter(incoming)


def build_messages(*incoming: Any) -> None:
    """Build every message's validator ahead of use, so that a server's forks share them."""
    kinds = Message.__subclasses__()
    for kind in kinds:
        kind.model_rebuild()
        kinds += kind.__subclasses__()
    for kind in incoming:
        reader(kind).rebuild()


class Channel(Generic[T]):
    """One end of a pipe, which accepts `incoming` messages with up to `largest` bytes of payload."""

    def __init__(
        self, connection: Connection, incoming: Any, largest: int = limits.PAYLOAD_BYTES
    ) -> None:
        self._connection, self._largest = connection, largest
        self._read: Callable[[bytes], T] = reader(incoming).validate_json

    def send(self, message: Message, payload: bytes | memoryview = b"") -> None:
        for frame in frames_of(message, payload):
            self._connection.send_bytes(frame)

    def receive(self) -> tuple[T, bytes]:
        """Wait for a message and its payload. Raises EOFError once the other end is gone."""
        try:
            frame = self._connection.recv_bytes(max(limits.HEADER_BYTES, self._largest // 16))
            header, is_inline, payload = frame.partition(b"\0")
            if len(payload) > self._largest:
                raise MessageTooLong
            message = self._read(header)
            return message, payload if is_inline else self._connection.recv_bytes(self._largest)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise ProtocolError(f"{place}: {first['msg']}"[:200]) from None
        except OSError as error:
            if "bad message length" in str(error):
                raise MessageTooLong from None
            raise EOFError from None

    def close(self) -> None:
        self._connection.close()
