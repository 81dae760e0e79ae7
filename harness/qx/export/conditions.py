# SPDX-License-Identifier: MIT
"""A contract's rules about shapes, as C++ conditions over its dimensions."""

import ast
from dataclasses import dataclass

from qx.contract.kernels.dtypes import DTYPES, Dtype
from qx.contract.kernels.formula import Values, names_in, parse
from qx.contract.kernels.kernel import Contract
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Routing

_INFIX: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.And: "&&",
    ast.Or: "||",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
# Defined in native/formula.hpp, with Python's rounding.
_FUNCTIONS: dict[type[ast.AST], str] = {ast.FloorDiv: "floor_div", ast.Mod: "modulo", ast.Pow: "power"}


@dataclass(frozen=True)
class Branch:
    conditions: list[str]
    """All must hold. The last branch has none."""
    setting: Setting


def branches(routing: Routing, dtype: Dtype) -> list[Branch]:
    """What `routing.setting_for` decides, with all but the dimensions decided already."""
    kernel, device, found = routing.kernel, routing.device, []
    for rule in routing.rules:
        variant, setting = kernel.contract.variants[rule.variant], kernel.complete(rule.setting)
        known = {"itemsize": DTYPES[dtype].itemsize, **device.formula_values(), **setting.knobs}
        if dtype not in (rule.dtypes or [dtype]) or device.lacks(variant.requires) or not variant.permits(known):
            continue
        conditions = [f"{name} >= {sizes.min}" for name, sizes in rule.shape.items() if sizes.min is not None]
        conditions += [f"{name} <= {sizes.max}" for name, sizes in rule.shape.items() if sizes.max is not None]
        conditions += [to_cpp(text, known) for text in variant.constraints if names_in(text) - known.keys()]
        found.append(Branch(conditions, setting))
        if not conditions:
            return found
    return [*found, Branch([], kernel.complete(Setting(variant=kernel.contract.default)))]


def legal_shape(contract: Contract, dtype: Dtype) -> dict[str, str]:
    """Each rule as the contract would say it, with its condition."""
    rules = []
    for name, dim in contract.dims.items():
        if dim.values:
            rules.append(f"{name} in {tuple(dim.values)}")
            continue
        rules.append(f"{name} >= {dim.min}")
        rules += [f"{name} <= {dim.max}"] * (dim.max is not None)
        rules += [f"{name} % {dim.multiple_of} == 0"] * (dim.multiple_of > 1)
    return {rule: to_cpp(rule, {"itemsize": DTYPES[dtype].itemsize}) for rule in (*rules, *contract.legal)}


def to_cpp(formula: str, known: Values) -> str:
    """Every number is a double, which holds any size exactly and divides as Python does."""
    return _expression(parse(formula), known)


def _expression(node: ast.expr, known: Values) -> str:
    def of(child: ast.expr) -> str:
        return _expression(child, known)

    match node:
        case ast.Constant(value=int() | float() as value):
            return repr(float(value))
        case ast.Name(id=name):
            return f"double({float(given)})" if isinstance(given := known.get(name), int | float) else f"double({name})"
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _FUNCTIONS:
            return f"formula::{_FUNCTIONS[type(op)]}({of(left)}, {of(right)})"
        case ast.BinOp(left=left, op=op, right=right):
            return f"({of(left)} {_INFIX[type(op)]} {of(right)})"
        case ast.UnaryOp(op=unary, operand=operand):
            return f"double({'!' if isinstance(unary, ast.Not) else '-'}{of(operand)})"
        case ast.BoolOp(op=junction, values=operands):
            return f"double({f' {_INFIX[type(junction)]} '.join(map(of, operands))})"
        case ast.IfExp(test=test, body=body, orelse=orelse):
            return f"({of(test)} ? {of(body)} : {of(orelse)})"
        case ast.Call(func=ast.Name(id="ceil_div"), args=arguments):
            return f"formula::ceil_div({', '.join(map(of, arguments))})"
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return f"std::{name}({{{', '.join(map(of, arguments))}}})"
        case ast.Compare(left=left, ops=ops, comparators=rights):
            links = zip([left, *rights], ops, rights, strict=False)
            return f"double({' && '.join(_comparison(of(a), op, b, known) for a, op, b in links)})"
    raise AssertionError(ast.dump(node))


def _comparison(left: str, op: ast.cmpop, right: ast.expr, known: Values) -> str:
    if not isinstance(op, ast.In):
        return f"{left} {_INFIX[type(op)]} {_expression(right, known)}"
    if isinstance(right, ast.Name) and isinstance(listed := known.get(right.id), tuple):
        right = ast.Tuple([ast.Constant(each) for each in listed])
    items = right.elts if isinstance(right, ast.Tuple) else [right]
    return f"({' || '.join(f'{left} == {_expression(item, known)}' for item in items) or 'false'})"
