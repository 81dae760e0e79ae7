# SPDX-License-Identifier: MIT
"""What a piece of code reaches in a source and its headers. It goes by names, so it may find more, never less."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from qx.cpp.declarations import outline_of
from qx.cpp.knobs import Constant, constants_in, definitions_of
from qx.cpp.text import Span, code_only, macros_in, words_in


@dataclass(frozen=True)
class Reach:
    texts: Mapping[str, str]
    spans: Mapping[str, list[Span]]
    """The definitions that are reached, by path."""
    words: frozenset[str]
    missing: frozenset[str]
    """Names that are reached and declared, but defined in none of the texts."""

    def holds(self, path: str, offset: int) -> bool:
        return any(span.holds(offset) for span in self.spans.get(path, []))

    @functools.cached_property
    def code(self) -> str:
        return "\n".join(span.of(code_only(self.texts[path])) for path, spans in self.spans.items() for span in spans)

    @functools.cached_property
    def constants(self) -> dict[str, list[tuple[str, Constant]]]:
        """By name, the reached definitions of each integer constant, in the first file that has any."""
        found: dict[str, list[tuple[str, Constant]]] = {}
        for path, text in self.texts.items():
            reached = [each for each in constants_in(text) if self.holds(path, each.literal.start)]
            for name, constants in definitions_of(reached).items():
                found.setdefault(name, [(path, constant) for constant in constants])
        return found


def reach_of(code: str, texts: Mapping[str, str]) -> Reach:
    return _reach(code, tuple(texts.items()))


@functools.lru_cache(maxsize=64)
def _reach(code: str, files: tuple[tuple[str, str], ...]) -> Reach:
    texts, defined = dict(files), defaultdict(list)
    for path, text in files:
        for name, span in [*outline_of(text).definitions, *((each.name, each.body) for each in macros_in(text))]:
            defined[name].append((path, span))
    spans: dict[str, list[Span]] = {}
    pending = sorted(words_in(code))
    words = set(pending)
    for word in pending:
        for path, span in defined.get(word, []):
            if span not in spans.setdefault(path, []):
                spans[path].append(span)
                # A member is reached through its class, and what `std` qualifies is not the repository's.
                used = words_in(re.sub(r"(\.|->|\bstd::)\w+", " ", span.of(code_only(texts[path]))))
                pending += sorted(used - words)
                words |= used
    promised = {name for _, text in files for name, _ in outline_of(text).promised}
    return Reach(texts, spans, frozenset(words), frozenset((words & promised) - defined.keys()))
