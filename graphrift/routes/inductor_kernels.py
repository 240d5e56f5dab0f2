"""All of a graph's C++ kernels in one call of the compiler. Only workers use this.

Every eager kernel between two loops makes Inductor start a new source file, and the compiler spends longer on
a file's header than on its loops. Each kernel keeps its text, its flags and the parsing of its arguments.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

__tracebackhide__ = True
"""An error keeps the origin that it has without this module."""

_INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
_ENTRY = re.compile(r'(extern "C"\s+void\s+)kernel\(')


class _Waiting(NamedTuple):
    types: Sequence[str]
    source: str


def install() -> None:
    from torch._inductor.async_compile import AsyncCompile
    from torch._inductor.codecache import CppPythonBindingsCodeCache

    load, wait = CppPythonBindingsCodeCache.load_pybinding, AsyncCompile.wait

    def build_and_wait(self: Any, scope: dict[str, Any]) -> None:
        waiting = {name: value for name, value in scope.items() if isinstance(value, _Waiting)}
        scope.update(zip(waiting, _built(list(waiting.values()), load)))
        wait(self, scope)

    assert AsyncCompile.cpp_pybinding
    AsyncCompile.cpp_pybinding = lambda self, types, source: _Waiting(types, source)
    AsyncCompile.wait = build_and_wait


def _built(kernels: Sequence[_Waiting], load: Callable[..., Any]) -> list[Any]:
    """If they do not build together, each is built as Inductor would, so that any error is its own."""
    import torch

    if len(kernels) > 1:
        with suppress(Exception):
            types = [type_ for kernel in kernels for type_ in kernel.types]
            entry = load(["int64_t", *types], _joined(kernels))
            unused = [torch.empty(0) if type_.endswith("*") else 0 for type_ in types]

            def call(number: int, *arguments: Any) -> Any:
                start = sum(len(kernel.types) for kernel in kernels[:number])
                return entry(
                    number, *unused[:start], *arguments, *unused[start + len(kernels[number].types) :]
                )

            return [partial(call, number) for number in range(len(kernels))]
    return [load(*kernel) for kernel in kernels]


def _joined(kernels: Sequence[_Waiting]) -> str:
    """Behind one entry, which takes a kernel's number and then the arguments of them all."""
    lines = list(dict.fromkeys(line for kernel in kernels for line in _INCLUDE.findall(kernel.source)))
    parameters, calls = ["int64_t number"], []
    for number, (types, source) in enumerate(kernels):
        lines.append(_ENTRY.sub(rf"\1kernel{number}(", _INCLUDE.sub("", source)))
        names = [f"a{number}_{place}" for place in range(len(types))]
        parameters += map(" ".join, zip(types, names))
        calls.append(f"if (number == {number}) kernel{number}({', '.join(names)});")
    return "\n".join([*lines, f'extern "C" void kernel({", ".join(parameters)}) {{', *calls, "}\n"])
