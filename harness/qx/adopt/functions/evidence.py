# SPDX-License-Identifier: MIT
"""What a repository says of a function's arguments: in its comments, and in its callers, tests and benchmarks."""

import functools
import posixpath
import re
from collections import Counter
from dataclasses import dataclass

from qx.adopt.functions.slots import FunctionSignature, Slot
from qx.adopt.functions.source import Source
from qx.contract.kernels.formula import FormulaError, names_in
from qx.cpp.calls import calls_in
from qx.cpp.declarations import Function, functions_in, outline_of
from qx.cpp.origins import Origin, call_sites
from qx.cpp.text import Span, code_only, compact, substituted, words_in
from qx.cpp.variables import variables_in

_DEEPEST, _MOST_CALLERS = 2, 24
_ALLOCATION = r"\w*(?:malloc|alloc)\w*"
_WRAPPING = re.compile(
    r"\w+_cast\s*<[^()]*>|\(\s*(const\s+)?[\w:]+\s*\*\s*\)|\.(data_ptr|data|get)\b(<[^()]*>)?|[()\s]"
)
_SHAPE = re.compile(r"\[([\w\s,*+/()-]+)\](?!\s*[-+*]?=)")
_FILLER = r"(?:\s*(?:\([^()]*\)|is|are|be|has|have|shape|of|all|both|each|u?int\d*|u8|fp?\d+|:|=))*\s*"


@dataclass(frozen=True)
class CallingFunction:
    """A function on the way to the launcher, or the launcher itself."""

    path: str
    text: str
    function: Function
    passed: dict[str, str]
    """What it passes, by the slot's name."""
    offset: int = 0


class Evidence:
    def __init__(self, source: Source, signature: FunctionSignature) -> None:
        self._source, self._signature = source, signature
        self._dims = [slot.name for slot in signature.of_kind("size", "switch")]

    @functools.cached_property
    def callers(self) -> list[CallingFunction]:
        source = self._source
        own = {slot.name: slot.parameter.name for slot in self._signature.slots}
        found = [(CallingFunction(source.path, source.texts[source.path], source.function, own), 0)]
        for callee, depth in found:
            names = [each.name for each in callee.function.parameters]
            for path, text, call in call_sites(callee.path, callee.function, source.search) if depth < _DEEPEST else ():
                given = dict(zip(names, (compact(span.of(code_only(text))) for span in call.arguments), strict=False))
                passed = {slot: given[_bare(name)] for slot, name in callee.passed.items() if _bare(name) in given}
                around = [each for each in functions_in(text) if each.span.holds(call.span.start)]
                if around and passed and len(found) < _MOST_CALLERS:
                    found.append((CallingFunction(path, text, around[0], passed, call.span.start), depth + 1))
        return [caller for caller, _ in found]

    @functools.cached_property
    def comments(self) -> list[tuple[str, dict[str, str]]]:
        """Those on the launcher and on its wrappers, each with the slot that a parameter's name there means."""
        found = []
        for caller in self.callers:
            own = {each.name for each in (*caller.function.parameters, *caller.function.template)}
            names = {_bare(passed): slot for slot, passed in caller.passed.items() if _bare(passed) in own}
            if caller is not self.callers[0] and not any(
                slot.name in names.values() for slot in self._signature.of_kind("tensor")
            ):
                continue
            spans = [(caller.text, caller.function.span)]
            for text in self._source.search.naming(caller.function.name).values():
                spans += [(text, span) for name, span in outline_of(text).promised if name == caller.function.name]
            found += [(comment, names) for text, span in spans if (comment := _comment_on(text, span))]
        return list({comment: (comment, names) for comment, names in found}.values())

    @property
    def summary(self) -> str:
        comments = (comment for comment, _ in reversed(self.comments))
        sentences = (re.split(r"(?<=[a-z)\]])[.:;] | \(", comment)[0].rstrip(".") for comment in comments)
        return next((f"{each}." for each in sentences if each[:1].isupper() and 12 < len(each) < 110), "")

    def shape_of(self, slot: Slot) -> list[str] | None:
        """From a comment, which may name a size that is no parameter; else from allocations, if they all agree."""
        for comment, names in self.comments:
            if shape := _commented_shape(comment, names, slot.name):
                return shape
        allocated = [shape for caller in self.callers[1:] if (shape := self._allocated(caller, slot))]
        return (
            allocated[0] if len({tuple(sorted(" * ".join(shape).split(" * "))) for shape in allocated}) == 1 else None
        )

    def limits_of(self, slot: Slot) -> dict[str, int]:
        """A dimension's `max` and `multiple_of`, where a comment or an assertion states them."""
        limits, own = {}, self._source.flow.body_of(self._source.function)
        asserted = " ".join(re.findall(r"(?i)(?:assert|check)\w*\s*\(([^;]*);", own))
        for text, names in [(asserted, {slot.parameter.name: slot.name}), *self.comments]:
            for name in (name for name, meant in names.items() if meant == slot.name):
                stated = rf"(?<![*/+] )(?<![\w*/+]){name}\b(?:\s+(?:must|be|is|a|power|of|two))*[\s(]*"
                if found := re.search(rf"{stated}<=\s*(\d+)\b(?!\s*[*/<])", text):
                    limits["max"] = int(found[1])
                if found := re.search(rf"{stated}(?:%\s*(\d+)\s*==\s*0|multiple of (\d+)|even\b)", text):
                    limits["multiple_of"] = int(found[1] or found[2] or 2)
        return limits

    @functools.cached_property
    def _size_origins(self) -> dict[str, list[Origin]]:
        """A benchmark's first, unless it gives two sizes one variable, which is then only an option's default."""
        found = {slot.name: self._source.origins(slot.parameter.name) for slot in self._signature.of_kind("size")}
        shared = Counter((each.path, each.literal) for origins in found.values() for each in origins if each.literal)
        unclear = {path for (path, _), count in shared.items() if count > 1}
        return {
            name: sorted(origins, key=lambda each: (each.path in unclear, not re.search("bench|perf", each.path)))
            for name, origins in found.items()
        }

    def sizes_of(self, slot: Slot) -> list[int]:
        """Those that callers pass. A program's argument is read from its Makefile."""
        origins = self._size_origins.get(slot.name, [])
        sizes = [value for origin in origins for value in origin.values]
        for origin in origins:
            if argument := re.search(r"argv\s*\[\s*(\d+)\s*\]", origin.text):
                makefile = self._source.search.read(posixpath.join(posixpath.dirname(origin.path), "Makefile")) or ""
                runs = [line.split() for line in re.findall(r"(?m)^\t.*?(\./\S+(?: +\S+)+)", makefile)]
                sizes += [
                    int(run[int(argument[1])]) for run in runs if "".join(run[int(argument[1]) :][:1]).isdecimal()
                ]
        return [size for size in sizes if size > 0]

    def numbers_of(self, slot: Slot) -> list[float]:
        texts = (origin.text for origin in self._source.origins(slot.parameter.name))
        return sorted(
            {float(found[1]) for text in texts if (found := re.fullmatch(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)[fuF]?", text))}
        )

    def _allocated(self, caller: CallingFunction, slot: Slot) -> list[str] | None:
        code, buffer = code_only(caller.text), _bare(caller.passed.get(slot.name, ""))
        visible = {
            each.name: compact(each.value.of(code))
            for each in variables_in(caller.text)
            if each.block and each.block.holds(caller.offset) and each.value.end < caller.offset
        }
        dims = {_bare(caller.passed[name]): name for name in self._dims if name in caller.passed}
        is_shared = [_bare(each) for each in caller.passed.values()].count(buffer) > 1
        made = next(calls_in(visible.get(buffer, ""), _ALLOCATION), None)
        if not made or not made.arguments or is_shared or len(dims) < sum(name in caller.passed for name in self._dims):
            return None
        count = re.sub(r"\*\s*sizeof\s*\([^()]*\)|sizeof\s*\([^()]*\)\s*\*", "", made.arguments[0].of(visible[buffer]))
        for _ in range(3):
            count = substituted(count, {name: _grouped(value) for name, value in visible.items() if name not in dims})
        is_known = words_in(count) and words_in(count) <= dims.keys()
        return _factors(substituted(count, dims)) if is_known else None


def _bare(argument: str) -> str:
    return _WRAPPING.sub("", argument)


def _grouped(formula: str) -> str:
    return formula if re.fullmatch(r"[\w\s*]+", formula) else f"({formula})"


def _formula(text: str) -> str | None:
    formula = re.sub(r"\s*(//|[*+-])\s*", r" \1 ", text.strip().replace("/", "//"))
    try:
        names_in(formula)
    except FormulaError:
        return None
    return formula


def _factors(count: str) -> list[str] | None:
    """`rows * 2 * d` as [rows, 2 * d]."""
    if not (formula := _formula(count)) or not re.fullmatch(r"[\w\s*]+", formula):
        return [formula] if formula else None
    factors = [each.strip(" *") for each in re.findall(r"(?:\d+ \* )*[A-Za-z_]\w*(?:(?: \* \d+)+$)?", formula)]
    return factors or None


def _comment_on(text: str, span: Span) -> str:
    """The comment above a declaration, and each that follows one of its parameters, as `name comment`."""
    code = code_only(text)
    above = text[len(code[: span.start].rstrip()) : span.start].partition("\n")[2] if code[: span.start].strip() else ""
    above = re.split(r"\n[ \t\r]*\n", above)[-1]
    head = text[span.start : span.start + len(re.split(r"[{;]", span.of(code))[0])]
    beside = [f"{name} {said}." for name, said in re.findall(r"(\w+)[,)]?[ \t]*//([^\n]*)", head)]
    return compact(
        re.sub(r"(?m)^\s*(//+|/\*+|\*+/?)|\*/|`|[@\\]param\b", " ", "\n".join([above, *beside])).replace("  ", " ")
    )


def _commented_shape(comment: str, names: dict[str, str], slot: str) -> list[str] | None:
    for found in _SHAPE.finditer(comment):
        before = re.search(rf"\b((?:\w+\s*(?:,|/|\band\b)\s*)*\w+)\b({_FILLER})$", comment[: found.start()][-120:])
        if not before:
            continue
        subjects = words_in(before[1])
        meant = {names.get(word) or names.get(word.lower()) for word in subjects}
        shape = [_formula(substituted(part, names)) for part in found[1].split(",")]
        strangers = words_in(found[1]) - names.keys()
        # `x[i]` and `x[row, :]` pick an element, and give no shape.
        is_index = not before[2] or any(len(word) < 3 for word in strangers)
        if slot in meant and all(shape) and not (strangers and is_index):
            return [each for each in shape if each]
    return None
