# SPDX-License-Identifier: MIT
"""Arithmetic over named values, for shapes, byte counts and constraints. Nothing is ever executed."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from qx.base.limits import FORMULA_CHARACTERS, FORMULA_DEPTH, FORMULA_MAGNITUDE

Values = Mapping[str, float | tuple[int, ...]]


class FormulaError(ValueError):
    pass


def _power(base: float, exponent: float) -> float:
    if not 0 <= exponent <= 128 or base < 0:
        raise ArithmeticError("a power needs a base from 0 and an exponent from 0 to 128")
    result: float = base**exponent
    return result


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "ceil_div": lambda a, b: -(-a // b)}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.In, ast.IfExp, ast.Load)
_GRAMMAR = "Use numbers, names, + - * / // % **, comparisons, in, and, or, not, if/else, min, max and ceil_div"


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    if len(text) > FORMULA_CHARACTERS:
        raise FormulaError(f"a formula is limited to {FORMULA_CHARACTERS} characters. Shorten it")
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise FormulaError(f"{text!r} is not a formula. {_GRAMMAR}") from error
    _check(tree, text, depth=0)
    return tree


def _check(node: ast.AST, text: str, depth: int) -> None:
    if depth > FORMULA_DEPTH:
        raise FormulaError(f"a formula is limited to {FORMULA_DEPTH} levels of nesting. Simplify it")
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
            if len(arguments) < 2 or (name == "ceil_div" and len(arguments) > 2):
                raise FormulaError(f"{text!r} gives {name} {len(arguments)} values. Write {name}(a, b)")
            children = list(arguments)
        case ast.Compare(left=left, ops=[*ops, ast.In()], comparators=[*rights, ast.Tuple(elts=items)]):
            children = [left, *ops, *rights, *items]
        case ast.Tuple():
            raise FormulaError(f"{text!r} has a comma outside `in (a, b)`. Write numbers as 1024 and 2.5")
        case ast.Name(id=name) if name in _FUNCTIONS:
            raise FormulaError(f"{text!r} uses {name} as a value. Write {name}(a, b)")
        case ast.Constant(value=int() | float()) | ast.Name():
            pass
        case _ if not isinstance(node, (*_STRUCTURE, *_OPERATORS)):
            raise FormulaError(f"{text!r} is more than arithmetic. {_GRAMMAR}")
    for child in children:
        _check(child, text, depth + 1)


@functools.lru_cache(maxsize=4096)
def names_in(text: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(parse(text)) if isinstance(node, ast.Name)) - set(_FUNCTIONS)


def evaluate(text: str, values: Values) -> float:
    try:
        return _number(parse(text), values)
    except KeyError as error:
        raise FormulaError(f"{text!r} uses the unknown name {error}. Known: {', '.join(values)}") from error
    except (ArithmeticError, TypeError) as error:
        raise FormulaError(f"{text!r} has no value at {dict(values)}: {error}. Correct the formula") from error


def _number(node: ast.expr, values: Values) -> float:
    value = _value(node, values)
    if not isinstance(value, int | float) or not abs(value) <= FORMULA_MAGNITUDE:
        raise ArithmeticError("not a number of a usable size")
    return value


def _value(node: ast.expr, values: Values) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return values[name]
        case ast.Tuple(elts=items):
            return tuple(_number(item, values) for item in items)
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_number(left, values), _number(right, values))
        case ast.UnaryOp(op=unary, operand=operand):
            return _OPERATORS[type(unary)](_number(operand, values))
        case ast.BoolOp(op=junction, values=operands):
            return (all if isinstance(junction, ast.And) else any)(_number(item, values) for item in operands)
        case ast.IfExp(test=test, body=body, orelse=orelse):
            return _number(body if _number(test, values) else orelse, values)
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return _FUNCTIONS[name](*(_number(item, values) for item in arguments))
        case ast.Compare(left=left, ops=ops, comparators=rights):
            return all(_compare(a, op, b, values) for a, op, b in zip([left, *rights], ops, rights, strict=False))
    raise AssertionError(ast.dump(node))


def _compare(left: ast.expr, op: ast.cmpop, right: ast.expr, values: Values) -> bool:
    if isinstance(op, ast.In):
        allowed = _value(right, values)
        return _number(left, values) in (allowed if isinstance(allowed, tuple) else (allowed,))
    return bool(_OPERATORS[type(op)](_number(left, values), _number(right, values)))
