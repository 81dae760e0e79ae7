# SPDX-License-Identifier: MIT
"""What a function's parameters are to a contract: tensors, sizes, switches, scalars, knobs and the dtype."""

import keyword
import re
from dataclasses import replace

from qx.adopt.functions.finding import name_words
from qx.adopt.functions.slots import FunctionSignature, Slot, dtype_named
from qx.adopt.functions.source import Source
from qx.contract.kernels.dtypes import CASE_DTYPES, DEFAULT_DTYPE, DTYPES
from qx.contract.kernels.kernel import RESERVED_NAMES
from qx.contract.workspace import BLANK
from qx.cpp.declarations import Parameter, qualified
from qx.cpp.flow import in_kernels
from qx.cpp.launchers import queue_kind
from qx.cpp.text import words_in
from qx.cpp.tunables import find_tunables, formulas_in, work_group_words

_INTEGER = re.compile(r"\b(s?size_t|ptrdiff_t|u?int\d*(_t)?|long|short|unsigned|bool|char)\b")
_OUTPUTS = {"out", "output", "dst", "dest", "result"}
_KEPT = {"cache", "state", "residual"}
_MODES = {
    "mode",
    "kind",
    "type",
    "fmt",
    "format",
    "flag",
    "flags",
    "act",
    "activation",
    "gating",
    "algo",
    "layout",
    "dt",
}
_LAUNCH_SIZES = {"block", "group", "wg", "threads", "local", "blocksize", "lws"}
_STRIDE = re.compile(r"stride|pitch|^ld[a-z]?$|^(nb|[a-z]?s)\d+$", re.IGNORECASE)
_MOST_VALUES = 32


def read_signature(source: Source) -> FunctionSignature:
    return _SignatureReader(source).read()


class _SignatureReader:
    def __init__(self, source: Source) -> None:
        self.source, self.function = source, source.function
        self.types: dict[str, str | None] = {}
        """The element type that each of the template's type parameters gets."""
        self.dtype_names: dict[str, str] = {}
        parameters = self.function.parameters
        self.dtype_parameters = [each for each in parameters if self._dtype_constants(each.type)]
        self.launch_words = work_group_words(source.reach.code, formulas_in(source.reach))

    def read(self) -> FunctionSignature:
        function, scope = self.function, self.function.scope
        owner_template, template = self._template(scope.owner_template), self._template(function.template)
        made = self._parameters(self.source.constructor.parameters) if self.source.constructor else []
        slots = self._parameters(function.parameters)
        callee = qualified(scope.namespace, scope.owner or function.name) + _listed("<>", owner_template)
        if scope.owner and (function.is_static or not (made or self._is_class())):
            callee += f"::{function.name}"
        elif scope.owner:
            callee += (_listed("()", made) or "()") + f".{function.name}" * (
                function.name != "operator()" or bool(template)
            )
        pattern = callee + _listed("<>", template) + (_listed("()", slots) or "()")
        return self._with_dtypes(FunctionSignature(pattern, _distinct([*owner_template, *made, *template, *slots]), []))

    def _is_class(self) -> bool:
        owner = self.function.scope.owner.rpartition("::")[2]
        return any(re.search(rf"\b(class|struct)\s+{owner}\b", text) for text in self.source.texts.values())

    def _with_dtypes(self, signature: FunctionSignature) -> FunctionSignature:
        if self.dtype_names:
            labels = words_in(" ".join(self.source.flow.uses_of(self.function, self.dtype_parameters[0].name).cases))
            handled = [dtype for dtype, constant in self.dtype_names.items() if constant.rpartition("::")[2] in labels]
            is_complete = handled and not re.search(r"\bdefault\s*:", self.source.reach.code)
            return replace(
                signature, dtypes=handled if is_complete else [*self.dtype_names], dtype_names=self.dtype_names
            )
        if "t" in self.types.values():
            name = next(name for name, element in self.types.items() if element == "t")
            used = {dtype_named(self.source.resolved(origin.text)) for origin in self.source.origins(name)}
            known = [dtype for dtype in DTYPES if dtype in used] if None not in used else []
            return replace(signature, dtypes=known or list(CASE_DTYPES))
        floating = (slot.element for slot in signature.of_kind("tensor") if slot.element in (*CASE_DTYPES, "f64"))
        only = next(floating, DEFAULT_DTYPE) or DEFAULT_DTYPE
        slots = [
            replace(each, element="t") if each.kind == "tensor" and each.element == only else each
            for each in signature.slots
        ]
        return replace(signature, slots=slots, dtypes=[only])

    def _template(self, parameters: tuple[Parameter, ...]) -> list[Slot]:
        slots = [
            self._type_argument(each) if each.type.startswith("typename") else self._value_argument(each)
            for each in parameters
        ]
        while slots and slots[-1].kind == "unknown" and (slots[-1].parameter.default or self._is_deduced(slots[-1])):
            slots.pop()
        return slots

    def _is_deduced(self, slot: Slot) -> bool:
        return any(slot.name in words_in(each.type) for each in self.function.parameters)

    def _type_argument(self, parameter: Parameter) -> Slot:
        name, passed = parameter.name, [origin.text for origin in self.source.origins(parameter.name)]
        named = [dtype_named(self.source.resolved(text)) for text in passed or [parameter.default]]
        is_index = bool({"index", "idx", "int", "offset", "id"} & set(name_words(name)))
        is_element = not is_index and not all(dtype and DTYPES[dtype].is_integer for dtype in named)
        code = " ".join([*(each.type for each in self.function.parameters), self.source.flow.body_of(self.function)])
        is_pointed_to = re.search(rf"\b{name}\b[\s\w]*\*", code) or (
            len(self.function.template) == 1 and not self._is_deduced(Slot("unknown", name, parameter))
        )
        if is_element and is_pointed_to and "t" not in self.types.values():
            self.types[name] = "t"
            return Slot("fixed", name, parameter, "T")
        dtype = next(filter(None, named), None) or (("i32" if is_index else DEFAULT_DTYPE) if is_pointed_to else None)
        self.types[name] = dtype
        if not dtype:
            return _unknown(
                name, parameter, f"Which type is {name}?" + f" Callers pass {', '.join(passed[:3])}." * bool(passed)
            )
        return Slot(
            "fixed", name, parameter, DTYPES[dtype].cpp, remark=f"{name} is a type of its own, and is set to {dtype}."
        )

    def _value_argument(self, parameter: Parameter) -> Slot:
        name, values = _free(parameter.name or "argument"), self._passed_values(parameter)
        if self.source.enum_named(parameter.type) or "bool" in parameter.type:
            return self._switch(name, parameter) or _unknown(name, parameter, f"Which value has {name}?")
        if find_tunables(self.source.reach, {parameter.name: 64}).knobs.keys() & {parameter.name}:
            return Slot("knob", name, parameter, values=values)
        if values or not parameter.default:
            return Slot("switch", name, parameter, values=tuple(sorted(values))[:_MOST_VALUES])
        return _unknown(name, parameter, f"Which value has {name}?")

    def _parameters(self, parameters: tuple[Parameter, ...]) -> list[Slot]:
        slots = [self._parameter(each, _free(each.name or f"argument{index}")) for index, each in enumerate(parameters)]
        while slots and slots[-1].parameter.default and slots[-1].passed in (BLANK, "{ }"):
            slots.pop()
        return slots

    def _parameter(self, parameter: Parameter, name: str) -> Slot:
        if (is_pointer := queue_kind(parameter.type, self.source.queues)) is not None:
            return Slot("fixed", name, parameter, "&q" if is_pointer else "q")
        if constants := self._dtype_constants(parameter.type):
            if not self.dtype_names:
                self.dtype_names = constants
                return Slot("fixed", name, parameter, "dtype")
            dtype, constant = next(iter(constants.items()))
            return Slot(
                "fixed", name, parameter, constant, remark=f"{name} is a type of its own, and is set to {dtype}."
            )
        spelled = (
            parameter.type if words_in(parameter.type) & self.types.keys() else self.source.resolved(parameter.type)
        )
        if "event" in words_in(spelled) and "*" not in spelled:
            return Slot("fixed", name, parameter, "{ }")
        if spelled.count("*") == 1 and "(" not in spelled:
            return self._tensor(name, parameter, spelled.partition("*")[0])
        if switch := self._switch(name, parameter):
            return switch
        element = self._element(spelled.replace("&", ""))
        if "*" in spelled or "<" in spelled or not (element or _INTEGER.search(spelled)):
            return _unknown(name, parameter, f"What is passed for `{parameter.type} {parameter.name}`?")
        if element == "t" or (element and not DTYPES[element].is_integer) or "seed" in name_words(name):
            return Slot("scalar", name, parameter, element=element or "u32")
        if _STRIDE.search(name) or {"device", "dev"} & set(name_words(name)):
            return _unknown(name, parameter, f"What is {parameter.name}, in terms of the dims?" + self._said(parameter))
        shapes_launch = parameter.name in self.launch_words and not in_kernels(self.source.reach.code, parameter.name)
        if shapes_launch and _LAUNCH_SIZES & set(name_words(name)):
            return Slot("knob", name, parameter, values=self._passed_values(parameter))
        return Slot("size", name, parameter)

    def _tensor(self, name: str, parameter: Parameter, pointee: str) -> Slot:
        uses, words = self.source.flow.uses_of(self.function, parameter.name or "-"), set(name_words(name))
        element, passed = self._element(pointee), "{}"
        if "void" in words_in(pointee):
            cast = {"t" if each == "typename" else dtype_named(self.source.resolved(each)) for each in uses.casts}
            follows = cast == {"t"} or len(cast & {*CASE_DTYPES}) > 1 or (self.dtype_names and not cast)
            is_ambiguous = len(self.dtype_parameters) > 1 or len(self.types) > 1
            element = cast.pop() if len(cast) == 1 and not follows else "t" if follows and not is_ambiguous else None
        elif element != "t" and not (element and DTYPES[element].cpp == pointee.replace("const", "").strip()):
            # The glue's pointer has qx's name for the type, which C++ may hold apart from this one.
            spelled = parameter.type.partition("*")[0].replace("const", "").strip()
            if not element or re.search(r"\b(char|long|byte)\b", pointee):
                passed = f"({self._spelled(spelled)}*){{}}"
        if "const" in words_in(pointee):
            return Slot("tensor", name, parameter, passed, element, "in")
        if uses.reads and not (uses.writes or uses.escapes or words & _OUTPUTS):
            # The glue's pointer to an input is const.
            pointer = "void" if "void" in pointee else "T" if element == "t" else DTYPES[element or "u8"].cpp
            return Slot("tensor", name, parameter, f"({pointer}*){{}}" if passed == "{}" else passed, element, "in")
        is_only_written = uses.writes and not uses.reads and not uses.escapes
        is_updated = words & _KEPT or (uses.reads and uses.writes and not words & _OUTPUTS and self._has_no_output())
        role = "in-out" if is_updated else "out" if is_only_written or words & _OUTPUTS else None
        return Slot("tensor", name, parameter, passed, element, role)

    def _has_no_output(self) -> bool:
        return not any(_OUTPUTS & set(name_words(each.name)) for each in self.function.parameters)

    def _spelled(self, type_name: str) -> str:
        """As it is named from outside the function's namespace."""
        is_own = any(
            re.search(rf"\b(struct|class|using)\s+{re.escape(type_name)}\b", text)
            for text in self.source.texts.values()
        )
        return qualified(self.function.scope.namespace, type_name) if is_own else type_name

    def _element(self, type_name: str) -> str | None:
        generic = sorted(words_in(type_name) & self.types.keys())
        return self.types[generic[0]] if generic else dtype_named(type_name.strip())

    def _switch(self, name: str, parameter: Parameter) -> Slot | None:
        if "bool" in words_in(parameter.type):
            return Slot("switch", name, parameter, values=(0, 1))
        if enum := self.source.enum_named(parameter.type):
            values = tuple(dict.fromkeys(value for value in self.source.enums[enum].values() if value is not None))
            return Slot("switch", name, parameter, f"static_cast<{enum}>({{}})", values=values[:_MOST_VALUES])
        if not _INTEGER.search(self.source.resolved(parameter.type)) or not parameter.name:
            return None
        uses = self.source.flow.uses_of(self.function, parameter.name)
        members = {member: value for listed in self.source.enums.values() for member, value in listed.items()}
        labelled = [
            int(each) if re.fullmatch(r"-?\d+", each) else members.get(each.rpartition("::")[2]) for each in uses.cases
        ]
        if labelled:
            return Slot(
                "switch", name, parameter, values=tuple(sorted({each for each in labelled if each is not None}))
            )
        is_plain_int = parameter.type.replace("const", "").strip() == "int"
        if _MODES & set(name_words(name)) or (uses.is_condition and is_plain_int and len(name) > 2):
            return Slot(
                "switch", name, parameter, values=(0, 1) * (uses.is_condition and not _MODES & set(name_words(name)))
            )
        return None

    def _passed_values(self, parameter: Parameter) -> tuple[int, ...]:
        return tuple(dict.fromkeys(value for origin in self.source.origins(parameter.name) for value in origin.values))

    def _said(self, parameter: Parameter) -> str:
        origin = next(iter(self.source.origins(parameter.name)), None)
        return f" {origin.place} passes {origin.text[:60]}." if origin else ""

    def _dtype_constants(self, type_name: str) -> dict[str, str]:
        enum = self.source.enum_named(type_name)
        named = (
            {dtype_named(member): f"{enum}::{member}" for member in reversed(self.source.enums[enum])} if enum else {}
        )
        return {dtype: named[dtype] for dtype in CASE_DTYPES if dtype in named}


def _unknown(name: str, parameter: Parameter, question: str) -> Slot:
    return Slot("unknown", name, parameter, BLANK, remark=question)


def _free(name: str) -> str:
    return name + "_" * (keyword.iskeyword(name) or name in (*RESERVED_NAMES, "generator", "torch"))


def _distinct(slots: list[Slot]) -> list[Slot]:
    """A constructor and a method may name a parameter alike."""
    return [
        replace(slot, name=slot.name + "_" * [each.name for each in slots[:index]].count(slot.name))
        for index, slot in enumerate(slots)
    ]


def _listed(brackets: str, slots: list[Slot]) -> str:
    return f"{brackets[0]}{', '.join('{}' for _ in slots)}{brackets[1]}" if slots else ""
