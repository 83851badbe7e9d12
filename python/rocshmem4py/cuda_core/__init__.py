"""The part of `cuda.core` that communication libraries use, on HIP or the CUDA driver.

Importing it loads no GPU runtime. `install` makes it answer to `import cuda.core`.
"""

from . import system, typing, utils
from ._device import Device
from ._install import install
from ._memory import Buffer, MemoryResource
from ._stream import Stream
from ._symmetric import SymmetricMemoryResource

__all__ = [
    "Buffer",
    "Device",
    "MemoryResource",
    "Stream",
    "SymmetricMemoryResource",
    "install",
    "system",
    "typing",
    "utils",
]
