# SPDX-License-Identifier: MIT
"""Which of the constants that a call reaches are knobs, with the values worth trying."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from qx.cpp.calls import calls_in
from qx.cpp.reach import Reach
from qx.cpp.text import code_only, compact, macros_in, words_in
from qx.cpp.variables import variables_in

# A limit or a fact of the format stays as it is: a smaller kMaxD passes every case that happens to fit.
_LIMITS = {"max", "min", "limit", "cap"}
_FACTS = {"dim", "dims", "head", "heads", "mask", "bits", "bytes", "phase", "eps", "version", "debug"}
_WORK_GROUP = {"threads", "wg", "local", "workgroup"}
_TUNABLE = {"per", "unroll", "tile", "slabs", "vec", "rows", "cols", "subgroups", "chunk", "split", "splits", "target"}
_TUNABLE |= {"bm", "bn", "bk", "tm", "tn", "stages", "prefetch", "repeats", "items", "ilp"}
_SUB_GROUP_SIZES = [8, 16, 32]
_WORK_GROUP_SIZES = [1, 16, 32, 64, 128, 256, 512, 1024]


@dataclass
class Tunables:
    knobs: dict[str, list[int]] = field(default_factory=dict)
    constraints: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def find_tunables(reach: Reach, passed: Mapping[str, int], *, all_constants: bool = False) -> Tunables:
    """`passed` are today's values of what the call or a flag sets, and each knob of those lists its value first.

    A constant is a knob if the code uses it to shape a launch, or its name suggests a size to tune. With
    `all_constants`, it is one unless its name suggests a limit.
    """
    formulas, tunables = formulas_in(reach), Tunables()
    values = {name: found[0][1].value for name, found in reach.constants.items() if name in reach.words}
    sub_group = _feeding(" ".join(re.findall(r"reqd_sub_group_size\s*\(([^()]*)\)", reach.code)), formulas)
    launch = work_group_words(reach.code, formulas)
    sizing = [name for name in formulas if name in launch or _is_work_group(name)]
    products = {name: formulas[name] for name in sizing if _is_product(formulas[name])}
    factors = words_in(" ".join(products.values()))
    for name, value in (values | dict(passed)).items():
        words = _words(name)
        if name in sub_group:
            choices = _SUB_GROUP_SIZES
            tunables.constraints.append(f"{name} in sub_group_sizes")
        elif value < 1 or words & _FACTS or (words & _LIMITS and not _is_work_group(name)):
            choices = []
        elif _is_work_group(name) or (name in launch - factors and value >= _WORK_GROUP_SIZES[1]):
            choices = _WORK_GROUP_SIZES
            tunables.constraints.append(f"{name} <= max_work_group")
        else:
            is_tunable = all_constants or name in launch or words & _TUNABLE
            choices = [max(1, value * eighths // 8) for eighths in (1, 2, 4, 16, 32) if is_tunable]
        if choices:
            tunables.knobs[name] = list(dict.fromkeys([*[value] * (name in passed), *sorted({value, *choices})]))
        else:
            tunables.passed_over.append(name)
    limited = [formula for formula in products.values() if words_in(formula) <= tunables.knobs.keys()]
    tunables.constraints += [f"{formula} <= max_work_group" for formula in sorted(limited)]
    return tunables


def formulas_in(reach: Reach) -> dict[str, str]:
    """What each variable and macro that the call reaches starts as."""
    formulas: dict[str, list[str]] = {}
    for path in reach.spans:
        text = reach.texts[path]
        named = [(each.name, each.value) for each in variables_in(text)]
        for name, span in [*named, *((each.name, each.body) for each in macros_in(text) if each.parameters is None)]:
            if reach.holds(path, span.start):
                formulas.setdefault(name, []).append(compact(span.of(code_only(text))))
    return {name: " , ".join(dict.fromkeys(found)) for name, found in formulas.items()}


def work_group_words(code: str, formulas: Mapping[str, str]) -> set[str]:
    """The names that decide a launch's local range."""
    code = re.sub(r"(nd_range\s*<\s*\d\s*>)\s*\w+", r"\1", code)
    ranges = [call.arguments[1].of(code) for call in calls_in(code, "nd_range") if len(call.arguments) > 1]
    return _feeding(" ".join(ranges), formulas)


def _feeding(code: str, formulas: Mapping[str, str]) -> set[str]:
    def named(formula: str) -> set[str]:
        return words_in(re.sub(r"\bsycl::\w+", " ", formula))

    words = sorted(named(code))
    for word in words:
        words += sorted(named(formulas.get(word, "")) - set(words))
    return set(words)


def _is_product(formula: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_]\w*(\s*\*\s*\w+)+", formula))


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _is_work_group(name: str) -> bool:
    words = _words(name)
    counts_threads = {"threads", "per"} <= words and bool(words & {"block", "group", "wg"})
    is_named = bool(words & _WORK_GROUP) or {"work", "group"} <= words
    return counts_threads or (is_named and not words & {"per", "target"})
