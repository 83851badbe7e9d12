"""Turns a call in a kernel into one of `device/bitcode/triton.hip`, and has Triton link that."""

import hashlib
from pathlib import Path
from typing import Any

import triton.language as tl

from .._kernels import PREFIX

_LIBRARIES = {
    path.stem.removeprefix("librocshmem_triton_"): path
    for path in sorted(PREFIX.glob("lib/librocshmem_triton_*.ll"))
}

# Triton's cache knows a kernel by its source and its constants, so each call names this one.
DIGEST = tl.constexpr(
    hashlib.sha256(
        b"".join(map(Path.read_bytes, [Path(__file__), *_LIBRARIES.values()]))
    ).hexdigest()
)

_WORDS = (tl.int64, tl.uint64)


class _Call:
    """One call, while Triton translates its kernel."""

    def __init__(self, name: str, semantic: Any) -> None:
        self.name, self.semantic, self.options = name, semantic, semantic.builder.options

    def say(self, problem: str) -> str:
        return f"rocshmem4py.triton.{self.name}: {problem}"

    def link(self) -> None:
        """Adds the library to the options of this one compilation."""
        if self.options.num_ctas != 1:
            raise ValueError(self.say("num_ctas must be 1, or every block would make the call"))
        target = self.options.arch
        if target.startswith("sm"):
            target = "sm_90" if int(target[2:]) >= 90 else "sm_70"
        if target not in _LIBRARIES:
            # A library names no target, so that of gfx1250 serves gfx1250-strict.
            target = target.partition("-")[0]
        if target not in _LIBRARIES:
            built = ", ".join(_LIBRARIES) or "no GPU"
            raise RuntimeError(self.say(f"this package was built for {built}, and not {target}"))
        # On AMD, Triton links a library only if its name is part of an undefined symbol.
        libraries = dict(self.options.extern_libs, rocshmem_triton=str(_LIBRARIES[target]))
        object.__setattr__(self.options, "extern_libs", tuple(libraries.items()))

    def extern(self, name: str, *args: Any, result: Any = tl.int32, is_pure: bool = False) -> Any:
        if not is_pure:
            # Triton moves loads ahead of other calls, to an earlier turn of a loop too.
            self.semantic.debug_barrier()
        symbols = {tuple(arg.dtype for arg in args): (f"rocshmem_triton_{name}", result)}
        return tl.core.extern_elementwise(
            "", "", list(args), symbols, is_pure, _semantic=self.semantic
        )

    def operand(self, name: str, value: Any) -> Any:
        value = self.semantic.to_tensor(value)
        if value.type.is_block() and self.name != "ptr":
            raise TypeError(self.say(f"{name} must be a scalar, not a block"))
        return value

    def integer(self, name: str, value: Any, dtype: Any) -> Any:
        operand = self.operand(name, value)
        if not operand.dtype.is_int():
            raise TypeError(self.say(f"{name} must be an integer, not {operand.dtype}"))
        return self.semantic.cast(operand, dtype)

    def pointer(self, name: str, value: Any, *kinds: Any) -> tuple[Any, Any]:
        """Its address, and the type of its elements."""
        operand = self.operand(name, value)
        if not operand.dtype.is_ptr():
            raise TypeError(self.say(f"{name} must be a pointer, not {operand.dtype}"))
        element = operand.dtype.element_ty
        if kinds and element not in kinds:
            wanted = " or ".join(map(str, kinds))
            raise TypeError(self.say(f"{name} must point to {wanted}, not {element}"))
        return self.semantic.cast(operand, tl.int64), element

    def choice(self, name: str, value: Any, count: int, prefix: str) -> Any:
        if not isinstance(value, tl.constexpr) or value.value not in range(count):
            raise ValueError(self.say(f"{name} must be one of the {prefix} constants"))
        return self.integer(name, value, tl.int32)

    # The library traps on a bad argument. With Triton's `debug`, the next three say why first.

    def require(self, condition: Any, problem: str) -> None:
        self.semantic.device_assert(condition, self.say(problem), None)

    def pe(self, value: Any) -> Any:
        pe = self.integer("pe", value, tl.uint32)
        if self.options.debug:
            size = self.extern("n_pes", result=tl.uint32, is_pure=True)
            self.require(self.semantic.less_than(pe, size), "pe is not a PE of the job")
        return pe

    def require_symmetric(self, name: str, address: Any, size: Any) -> None:
        if self.options.debug:
            size = self.integer("nelems", size, tl.int64)
            found = self.extern("is_symmetric", address, size, is_pure=True)
            problem = f"{name} is not symmetric memory of that length"
            self.require(self.semantic.cast(found, tl.int1), problem)

    def data(self, dest: Any, source: Any, nelems: Any) -> tuple[Any, ...]:
        dest, element = self.pointer("dest", dest)
        source, _ = self.pointer("source", source, element)
        width = self.integer("nelems", (element.primitive_bitwidth + 7) // 8, tl.int64)
        size = self.semantic.mul(self.integer("nelems", nelems, tl.int64), width, False)
        far_side = ("source", source) if self.name.startswith("get") else ("dest", dest)
        self.require_symmetric(*far_side, size)
        return dest, source, size

    def signal(self, sig_addr: Any, signal: Any, sig_op: Any) -> tuple[Any, ...]:
        address, _ = self.pointer("sig_addr", sig_addr, *_WORDS)
        self.require_symmetric("sig_addr", address, 8)
        value = self.integer("signal", signal, tl.int64)
        return address, value, self.choice("sig_op", sig_op, 2, "SIGNAL_")

    def wait_until(self, ivar: Any, cmp: Any, value: Any) -> None:
        address, element = self.pointer("ivar", ivar, tl.int32, tl.uint32, *_WORDS)
        cmp, value = self.choice("cmp", cmp, 6, "CMP_"), self.integer("value", value, element)
        self.extern(f"wait_until_{element}", address, cmp, value)

    def ptr(self, pointer: Any, pe: Any, alignment: Any) -> Any:
        alignment = getattr(alignment, "value", alignment)
        if not isinstance(alignment, int) or alignment < 1 or alignment.bit_count() != 1:
            raise ValueError(self.say("alignment must be a constant power of two"))
        address, _ = self.pointer("pointer", pointer)
        pe = self.integer("pe", pe, tl.int32)
        found = self.extern("ptr", address, pe, result=tl.int64, is_pure=True)
        found = self.semantic.cast(found, pointer.dtype)
        return self.semantic.multiple_of(found, [alignment] * max(1, len(found.shape)))

    def lower(self, *args: Any) -> Any:
        self.link()
        match self.name.removesuffix("_nbi"):
            case "my_pe" | "n_pes":
                return self.extern(self.name, is_pure=True)
            case "ptr":
                return self.ptr(*args)
            case "put" | "get":
                self.extern(self.name, *self.data(*args[:3]), self.pe(args[3]))
            case "put_signal":
                data, signal = self.data(*args[:3]), self.signal(*args[3:6])
                self.extern(self.name, *data, *signal, self.pe(args[6]))
            case "signal_op":
                self.extern(self.name, *self.signal(*args[:3]), self.pe(args[3]))
            case "wait_until":
                self.wait_until(*args)
            case "barrier":
                self.extern(self.name, self.integer("team", args[0], tl.int64))
            case _:
                self.extern(self.name)
        return None


@tl.core.builtin
def lower(name: Any, digest: Any, *args: Any, _semantic: Any = None) -> Any:
    """Emits the call `name`."""
    return _Call(getattr(name, "value", name), _semantic).lower(*args)
