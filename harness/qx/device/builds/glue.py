# SPDX-License-Identifier: MIT
"""The C++ that turns the worker's buffers, sizes and scalars into a contract's call."""

import itertools

from qx.contract.kernels.dtypes import DTYPES, Dtype
from qx.contract.kernels.kernel import Contract
from qx.cpp.calls import calls_in
from qx.cpp.text import substituted, words_in


def glue_for(contract: Contract, call: str, dtype: Dtype) -> str:
    lines = [f"using T = {DTYPES[dtype].cpp};"]
    if dtype in contract.build.dtype_names:
        lines.append(f"const auto dtype = {contract.build.dtype_names[dtype]};")
    lines += [f"const std::int64_t {name} = qx_dims[{index}];" for index, name in enumerate(contract.dims)]
    for index, (name, argument) in enumerate(contract.tensors.items()):
        pointer = f"{'const ' * (argument.role == 'in')}{DTYPES[argument.element(dtype)].cpp}*"
        lines.append(f"auto* {name} = static_cast<{pointer}>(qx_buffers[{index}]);")
    wide = {name: f"qx_dims[{index}]" for index, name in enumerate(contract.wide_scalars, len(contract.dims))}
    for index, name in enumerate(contract.named("scalar")):
        scalar = DTYPES[contract.arguments[name].element(dtype)].cpp
        lines.append(f"const auto {name} = static_cast<{scalar}>({wide.get(name, f'qx_scalars[{index}]')});")
    return "\n  ".join([*lines, *_calls(contract, call)])


def template_words(call: str) -> set[str]:
    return words_in(" ".join(span.of(call) for each in calls_in(call) for span in each.template_arguments))


def _calls(contract: Contract, call: str) -> list[str]:
    """A dimension with `values` may be a template argument, which takes one call for each of them."""
    in_templates = template_words(call)
    fixed = {name: dim.values for name, dim in contract.dims.items() if dim.values and name in in_templates}
    if not fixed:
        return [f"static_cast<void>({call});"]
    choices = [dict(zip(fixed, map(str, values), strict=True)) for values in itertools.product(*fixed.values())]
    return [
        f"if ({' && '.join(f'{name} == {value}' for name, value in choice.items())}) "
        f"static_cast<void>({substituted(call, choice)});"
        for choice in choices
    ]
