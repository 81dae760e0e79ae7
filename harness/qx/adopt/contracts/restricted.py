# SPDX-License-Identifier: MIT
"""A model's reference.py runs in qx's own process, so it may hold tensor arithmetic and nothing else."""

import ast
import builtins

_MODULES = {"torch", "math", "torch.nn.functional"}
_BUILTINS = "abs all any bool dict enumerate float int len list max min range reversed round slice sum tuple zip"
# Named one by one: torch also offers files, processes and native code, under names that no list of bans would cover.
_ATTRIBUTE_NAMES = """
abs acos add addmm addmv all amax amin any arange argmax argmin argsort asin atan atan2 avg_pool1d avg_pool2d baddbmm
bfloat16 bincount bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm bool
broadcast_to bucketize cat ceil chunk clamp clamp_max clamp_min clip clone contiguous conv1d conv2d copysign cos cosh
cross_entropy cummax cumprod cumsum device diag diagonal dim div dot dtype e einsum elu embedding empty empty_like eps
eq erf erfc exp exp2 expand expand_as expm1 eye finfo flatten flip float float16 float32 float64 float8_e4m3fn
float8_e5m2 floor floor_divide fmod frexp full full_like functional gather ge gelu glu group_norm gt half iinfo
index_add index_copy index_select indices inf int int16 int32 int64 int8 isfinite isinf isnan item kron layer_norm
ldexp le leaky_relu lerp linear linspace log log10 log1p log2 log_softmax logaddexp logical_and logical_not logical_or
logsigmoid logsumexp long lt mT masked_fill matmul max max_pool1d max_pool2d maximum mean min minimum mm movedim mul mv
nan_to_num narrow ndim ne neg new_empty new_full new_ones new_tensor new_zeros nll_loss nn nonzero norm normalize numel
one_hot ones ones_like outer pad permute pi pow prod rand randint randn randperm reciprocal relu remainder repeat
repeat_interleave reshape reshape_as rms_norm roll round rsqrt scaled_dot_product_attention scatter scatter_add
searchsorted shape sigmoid sign silu sin sinh size softmax softplus sort split sqrt square squeeze stack std sub sum t T
take_along_dim tan tanh tensor tile tiny to tolist topk transpose tril triu trunc type_as uint8 unbind unflatten unfold
unsqueeze values var view view_as where zeros zeros_like append items
"""
ATTRIBUTES = frozenset(_ATTRIBUTE_NAMES.split())
_SYNTAX = (
    *(ast.Module, ast.FunctionDef, ast.Lambda, ast.arguments, ast.arg, ast.Return, ast.Import, ast.alias, ast.Pass),
    *(ast.Assign, ast.AugAssign, ast.For, ast.If, ast.IfExp, ast.Break, ast.Continue, ast.Expr, ast.Call, ast.keyword),
    *(ast.Name, ast.Attribute, ast.Constant, ast.Subscript, ast.Slice, ast.Starred, ast.Tuple, ast.List, ast.Dict),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.comprehension),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)


def beyond_arithmetic(source: str) -> str | None:
    """The first thing in `source` that a model's reference may not do, or None."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"not Python: {error}"
    # Refused even where the file binds the same name, since one scope's binding leaves another's built-in in reach.
    banned = set(dir(builtins)) - set(_BUILTINS.split())
    for node in ast.walk(tree):
        if problem := _problem(node, banned):
            return f"line {getattr(node, 'lineno', 1)}: {problem}"
    return None


def _problem(node: ast.AST, banned: set[str]) -> str | None:
    match node:
        case _ if not isinstance(node, _SYNTAX):
            return f"{type(node).__name__} is not allowed"
        case ast.alias(name=name) if name not in _MODULES:
            return f"only {', '.join(sorted(_MODULES))} may be imported"
        case ast.Name(id=name) | ast.FunctionDef(name=name) | ast.alias(asname=str(name)) if (
            name in banned or name.startswith("__")
        ):
            return f"the name {name} is not allowed"
        case ast.Attribute(attr=name, ctx=context) if name not in ATTRIBUTES or not isinstance(context, ast.Load):
            return f"the attribute {name} is not allowed here"
    return None
