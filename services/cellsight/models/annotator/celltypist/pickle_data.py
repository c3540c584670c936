"""Reads a pickle as plain data. Nothing that the file names is imported or called.

A pickle is a program for a stack machine. Python's own machine can't be given a stranger's, even with
every call made harmless: it hashes nested tuples until it crashes, and copies what the file shares.
This one only arranges references, so its time and memory grow with the file's length alone.
"""

import pickletools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# A model of 60,000 genes takes about 250,000.
_MOST_STEPS = 2_000_000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
# These push their argument.
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT"),
    *("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "SHORT_BINBYTES", "BINBYTES", "BYTEARRAY8"),
}


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """What a pickle asked to call, with which arguments, and the state that it gave the result."""

    name: str
    arguments: Any = ()
    state: Any = None


class _Machine:
    def __init__(self, require_expected: Callable[[str, str], None]) -> None:
        self._require_expected = require_expected
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def _pop(self, n: int) -> list[Any]:
        return [self.stack.pop() for _ in range(n)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        return self._pop(len(self.stack) - self._marks.pop())

    def _set_items(self, keys_and_values: list[Any]) -> None:
        """Only text is ever looked up, so no other key is kept, or hashed."""
        pairs = zip(keys_and_values[::2], keys_and_values[1::2], strict=True)
        self.stack[-1].update((key, value) for key, value in pairs if isinstance(key, str))

    def _push_name(self, module: Any, name: Any) -> None:
        if not isinstance(module, str) or not isinstance(name, str):
            raise ValueError("it names a function by something other than text")
        self._require_expected(module, name)
        self.stack.append(Call(name))

    def step(self, opcode: str, argument: Any) -> None:
        """Sets become lists. `pickletools` documents each opcode."""
        stack = self.stack
        match opcode:
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT" if 0 <= argument <= _MOST_STEPS:
                self._memo[argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "MARK":
                self._marks.append(len(stack))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(int(opcode[-1]))))
            case "TUPLE" | "FROZENSET":
                stack.append(tuple(self._pop_to_mark()))
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_to_mark()
                stack[-1].extend(items)
            case "EMPTY_DICT":
                stack.append({})
            case "DICT":
                items = self._pop_to_mark()
                stack.append({})
                self._set_items(items)
            case "SETITEM" | "SETITEMS":
                self._set_items(self._pop(2) if opcode == "SETITEM" else self._pop_to_mark())
            case "GLOBAL":
                self._push_name(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                self._push_name(*self._pop(2))
            case "REDUCE" | "NEWOBJ":
                function, arguments = self._pop(2)
                stack.append(Call(function.name, arguments))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise ValueError(f"it has an unexpected {opcode}")


def load(content: bytes, require_expected: Callable[[str, str], None]) -> Any:
    """The pickle's value, made of plain values and of a `Call` for every other object.

    ``require_expected`` hears of each module and name in the file, and may refuse it by raising. The
    value may be cyclic or share its parts, so it must never be printed, compared or copied whole.
    """
    machine = _Machine(require_expected)
    for n_steps, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        if n_steps > _MOST_STEPS:
            raise ValueError(f"it has over {_MOST_STEPS:,} parts")
        machine.step(opcode.name, argument)
    return machine.stack.pop()
