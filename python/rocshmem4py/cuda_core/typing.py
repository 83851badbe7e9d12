"""Types for annotations."""

from typing import Protocol, SupportsIndex, runtime_checkable

__all__ = ["DevicePointerT", "IsStreamT"]

#: An address. `None` is the null pointer.
DevicePointerT = SupportsIndex | None


@runtime_checkable
class IsStreamT(Protocol):
    """Any library's stream."""

    def __cuda_stream__(self) -> tuple[int, int]:
        """The protocol's version, which is 0, and the stream's handle."""
