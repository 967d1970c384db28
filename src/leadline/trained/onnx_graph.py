"""Translating a traced JAX function into ONNX, one primitive at a time.

What depends on no input is worked out here, and what no output needs is left out. Every integer is
an int64, the one type for which runtimes have all operators.
"""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper, numpy_helper

from leadline.errors import InputError
from leadline.identity.checksums import digest

Value = Any  # The name of one of the graph's tensors, or an array if it is constant.
_OPSET, _IR_VERSION, _UNKNOWN = 18, 8, "?"
_INNER = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_SAME = {x.lower(): x for x in "Add Sub Mul Div Neg Abs Sign Max Min Pow Sqrt Exp Log".split()}  # noqa: SIM905
_SAME |= {"tanh": "Tanh", "logistic": "Sigmoid", "erf": "Erf", "sin": "Sin", "cos": "Cos"}
_SAME |= {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_SAME |= {"floor": "Floor", "asinh": "Asinh", "stop_gradient": "Identity", "copy": "Identity"}


def widened(dtype: Any) -> np.dtype:
    return np.dtype(np.int64 if np.dtype(dtype).kind in "iu" else dtype)


class Graph:
    """The leading axis of every input is a batch, whose size is the symbol `rows` when traced."""

    def __init__(self) -> None:
        (self.rows,) = jax.export.symbolic_shape("batch")
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._nodes: dict[str, onnx.NodeProto] = {}
        self.uniform: dict[str, Any] = {}  # Tensors that are one constant, once for each row.

    def input(self, name: str, dtype: Any, shape: Any) -> str:
        self._inputs.append(_declared(name, dtype, shape))
        return name

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x, widened) for x in inputs]
        name = digest(kind, *names, repr(attributes))[:12]  # So that none is computed twice.
        results = [name, f"{name} places"] if kind == "TopK" else [name]
        self._nodes[name] = helper.make_node(kind, names, results, **attributes)
        return name

    def constant(self, value: Any, retype: Callable[[Any], Any] = np.dtype) -> str:
        array = np.asarray(value, retype(np.asarray(value).dtype))
        self._constants[name := digest(array)[:12]] = array
        return name

    def cast(self, x: Value, dtype: Any) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sizes(self, sizes: Sequence[Any]) -> Value:
        """Each is a number, or a multiple of the batch's size."""
        pairs = np.array(
            [divmod(size, self.rows) if _varies(size) else (0, size) for size in sizes]
        )
        each, fixed = pairs.astype(np.int64).reshape(-1, 2).T
        rows = self.op("Shape", self._inputs[0].name, end=1)
        return self.op("Add", self.op("Mul", rows, each), fixed) if each.any() else fixed

    def reshape(self, x: Value, shape: Sequence[Any]) -> str:
        return self.op("Reshape", x, self.sizes(shape), allowzero=1)

    def transpose(self, x: Value, order: Any) -> Value:
        order = list(map(int, order))
        return x if order == sorted(order) else self.op("Transpose", x, perm=order)

    def where(self, which: Value, yes: Value, no: Value, dtype: Any) -> str:
        if dtype != np.bool_:
            return self.op("Where", which, yes, no)
        return self.op("Or", self.op("And", which, yes), self.op("And", self.op("Not", which), no))

    def call(self, closed: Any, *arguments: Value) -> list[Value]:
        """The results of a closed jaxpr."""
        jaxpr = closed.jaxpr
        known = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True)
        )

        def value(x: Any) -> Value:
            return np.asarray(x.val, x.aval.dtype) if hasattr(x, "val") else known[x]

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(value, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(value, jaxpr.outvars))

    def _apply(self, equation: Any, inputs: list[Value]) -> list[Value]:
        primitive, params, out = equation.primitive, equation.params, equation.outvars[0].aval
        name, tensors = primitive.name, [x for x in inputs if isinstance(x, str)]
        if name in _INNER:
            return self.call(params[_INNER[name]], *inputs)
        if name == "cond" and not isinstance(inputs[0], str):
            return self.call(params["branches"][int(inputs[0])], *inputs[1:])
        if not (tensors or any(map(_varies, out.shape))):
            return jax.tree.leaves(primitive.bind(*inputs, **params))
        with contextlib.suppress(NotImplementedError):
            if name in _SAME:
                results: Any = self.op(_SAME[name], *inputs)
            else:
                _require(name in RULES)
                types = [x.aval for x in equation.invars]
                results = RULES[name](self, *inputs, **params, types=types, out=out)
            if out.dtype.kind == "u" and name in ("add", "sub", "mul", "neg", "reduce_sum"):
                results = self.op("BitwiseAnd", results, np.iinfo(out.dtype).max)
            return results if primitive.multiple_results else [results]
        return [self.op(_UNKNOWN + name, *tensors)] * len(equation.outvars)

    def needed(self, *outputs: Value) -> set[str]:
        names = {x for x in outputs if isinstance(x, str)}
        for name, node in reversed(self._nodes.items()):
            names.update(node.input if name in names else ())
        return names

    def model(self, outputs: Mapping[str, tuple[Value, Any, Sequence[int]]]) -> onnx.ModelProto:
        """Each output has its value, its type, and the shape of a row."""
        ends = [self.op("Identity", value) for value, _, _ in outputs.values()]
        needed = self.needed(*ends) | {x.name for x in self._inputs if x.name != "state"}
        nodes = [node for name, node in self._nodes.items() if name in needed]
        if unknown := sorted({x.op_type[1:] for x in nodes if x.op_type.startswith(_UNKNOWN)}):
            raise InputError(
                f"This policy cannot be exported: Leadline has no ONNX form for its use of JAX's "
                f"{', '.join(unknown)}. Write it without, or serve it with leadline.Explorer."
            )
        nodes += [
            helper.make_node("Identity", [x], [y]) for x, y in zip(ends, outputs, strict=True)
        ]
        graph = helper.make_graph(
            nodes,
            "policy",
            [x for x in self._inputs if x.name in needed],
            [_declared(name, *output[1:]) for name, output in outputs.items()],
            [numpy_helper.from_array(x, k) for k, x in self._constants.items() if k in needed],
        )
        versions: Any = {
            "ir_version": _IR_VERSION,
            "opset_imports": [helper.make_opsetid("", _OPSET)],
        }
        return helper.make_model(graph, producer_name="leadline", **versions)


def _declared(name: str, dtype: Any, shape: Sequence[int]) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["batch", *map(int, shape)])


def _varies(size: Any) -> bool:
    return jax.export.is_symbolic_dim(size)


def _require(supported: Any) -> None:
    if not supported:
        raise NotImplementedError


def _others(shape: Sequence[Any], *axes: int) -> list[int]:
    return [axis for axis in range(len(shape)) if axis not in axes]


def _broadcast(
    g: Graph, x: Value, broadcast_dimensions: Any, types: Any, out: Any, **_: Any
) -> str:
    sizes = dict(zip(broadcast_dimensions, types[0].shape, strict=True))
    ranked = g.reshape(x, [sizes.get(axis, 1) for axis in range(out.ndim)])
    result = g.op("Expand", ranked, g.sizes(out.shape))
    if not isinstance(x, str) and len(distinct := np.unique(x)) == 1:
        g.uniform[result] = distinct[0]
    return result


def _iota(g: Graph, dimension: int, out: Any, **_: Any) -> str:
    size = out.shape[dimension]
    counted = g.op("Range", 0, g.reshape(g.sizes([size]), ()), 1)
    line = jax.ShapeDtypeStruct((size,), out.dtype)
    return _broadcast(g, g.cast(counted, widened(out.dtype)), [dimension], [line], out)


def _select(
    g: Graph, which: Value, no: Value, yes: Value, *_: Value, types: Any, out: Any
) -> Value:
    """A choice that training has settled takes its unused branch out of the graph."""
    _require(types[0].dtype == np.bool_)
    settled = np.unique(g.uniform.get(which, [0, 1]) if isinstance(which, str) else which)
    return (no, yes)[int(settled[0])] if len(settled) == 1 else g.where(which, yes, no, out.dtype)


def _convert(g: Graph, x: Value, out: Any, **_: Any) -> str:
    result = g.cast(x, widened(out.dtype))
    return g.op("BitwiseAnd", result, np.iinfo(out.dtype).max) if out.dtype.kind == "u" else result


def _bits(g: Graph, x: Value, types: Any, out: Any, **_: Any) -> str:
    """A finite float32's bits, by arithmetic in float64, which holds them exactly."""
    _require((types[0].dtype, out.dtype) == (np.float32, np.uint32))
    size = g.op("Abs", g.cast(x, float))
    logarithm = g.op("Div", g.op("Log", g.op("Max", size, 2.0**-126)), math.log(2))
    exponent = g.cast(g.op("Add", logarithm, 126 + 1e-9), int)  # One less than the stored one.
    digits = g.op("Mul", size, g.op("Gather", 2.0 ** (149 - np.arange(255)), exponent))
    sign = g.op("Mul", g.cast(g.op("Less", x, np.float32(0)), int), 2**31)
    return g.op("Add", g.op("Add", sign, g.op("Mul", exponent, 2**23)), g.cast(digits, int))


def _shift_right(g: Graph, x: Value, bits: Value, out: Any, **_: Any) -> str:
    _require(out.dtype.kind == "u" and not isinstance(bits, str))
    return g.op("Div", x, 2 ** np.asarray(bits, np.int64))


def _slice(
    g: Graph, x: Value, start_indices: Any, limit_indices: Any, strides: Any, **_: Any
) -> str:
    axes, ends = np.arange(len(start_indices)), map(g.sizes, (start_indices, limit_indices))
    return g.op("Slice", x, *ends, axes, strides or np.ones_like(axes))


def _split(g: Graph, x: Value, sizes: Any, axis: int, **_: Any) -> list[str]:
    ends = np.cumsum(sizes)
    return [g.op("Slice", x, [a], [b], [axis]) for a, b in zip(ends - sizes, ends, strict=True)]


def _stack(g: Graph, *parts: Value, axis: int, **_: Any) -> str:
    return g.op("Concat", *(g.op("Unsqueeze", x, [axis]) for x in parts), axis=axis)


def _pad(g: Graph, x: Value, value: Value, padding_config: Any, **_: Any) -> str:
    low, high, between = np.array(padding_config).T
    _require(not between.any())
    return g.op("Pad", x, [*low, *high], value)


def _product(
    g: Graph, a: Value, b: Value, dimension_numbers: Any, types: Any, out: Any, **_: Any
) -> str:
    """As a stack of matrix products."""
    matrices: list[str] = []
    for x, shown, summed, stacked in zip((a, b), types, *dimension_numbers, strict=True):
        free = _others(shown.shape, *summed, *stacked)
        groups = (stacked, summed, free) if matrices else (stacked, free, summed)
        sizes = [math.prod(shown.shape[axis] for axis in group) for group in groups]
        matrices.append(g.reshape(g.transpose(x, [axis for x in groups for axis in x]), sizes))
    return g.reshape(g.op("MatMul", *matrices), out.shape)


def _convolution(g: Graph, x: Value, filters: Value, **p: Any) -> Value:
    _require(p["batch_group_count"] == 1 and set(p["lhs_dilation"]) == {1})
    of_input, of_filters, of_output = p["dimension_numbers"]
    result = g.op(
        "Conv",
        *(g.transpose(x, of_input), g.transpose(filters, of_filters)),
        strides=p["window_strides"],
        dilations=p["rhs_dilation"],
        pads=np.array(p["padding"]).T.ravel().tolist(),
        group=p["feature_group_count"],
    )
    return g.transpose(result, np.argsort(of_output))


def _gather(g: Graph, x: Value, indices: Value, types: Any, out: Any, **p: Any) -> Value:
    """Of slices that take one entry of each axis, or all of it."""
    numbers, sizes, shape = p["dimension_numbers"], p["slice_sizes"], types[0].shape
    shared = numbers.operand_batching_dims
    picked = {i: axis for i, axis in enumerate(numbers.start_index_map) if sizes[axis] == 1}
    whole = _others(shape, *shared, *picked.values())
    _require(picked and all(sizes[axis] == shape[axis] for axis in whole))
    _require(numbers.start_indices_batching_dims == tuple(range(len(shared))))
    asked = g.op("Gather", indices, list(picked), axis=-1)
    inside = g.op("Min", g.op("Max", asked, 0), g.sizes([shape[x] - 1 for x in picked.values()]))
    source = g.transpose(x, [*shared, *picked.values(), *whole])
    result = g.op("GatherND", source, inside, batch_dims=len(shared))
    if p["mode"] == jax.lax.GatherScatterMode.FILL_OR_DROP:
        strays = g.op("ReduceL1", g.op("Sub", asked, inside), [-1])
        valid = g.reshape(g.op("Equal", strays, 0), [*types[1].shape[:-1], *[1] * len(whole)])
        result = g.where(valid, result, np.array(p["fill_value"], out.dtype), out.dtype)
    order = [*_others(out.shape, *numbers.offset_dims), *numbers.offset_dims]
    return g.transpose(g.reshape(result, [out.shape[axis] for axis in order]), np.argsort(order))


def _scatter(g: Graph, x: Value, indices: Value, new: Value, types: Any, **p: Any) -> Value:
    """Of whole slices, at constant places."""
    numbers = p["dimension_numbers"]
    picked, windows = numbers.scatter_dims_to_operand_dims, numbers.update_window_dims
    _require(picked == numbers.inserted_window_dims and not isinstance(indices, str))
    order = [*picked, *_others(types[0].shape, *picked)]
    new = g.transpose(new, [*_others(types[2].shape, *windows), *windows])
    return g.transpose(g.op("ScatterND", g.transpose(x, order), indices, new), np.argsort(order))


def _sort(g: Graph, x: Value, *more: Value, dimension: int, out: Any, **_: Any) -> list[str]:
    _require(not more)
    return [g.op("TopK", x, [out.shape[dimension]], axis=dimension, largest=0)]


def _reduction(kind: str) -> Callable[..., Value]:
    def rule(g: Graph, x: Value, axes: Any, types: Any, out: Any, **_: Any) -> Value:
        x = g.cast(x, int) if types[0].dtype == np.bool_ else x
        if kind.startswith("Arg"):
            return g.op(kind, x, axis=axes[0], keepdims=0)
        result = g.op(kind, x, np.array(axes, int), keepdims=0, noop_with_empty_axes=1)
        return g.cast(result, bool) if out.dtype == np.bool_ else result

    return rule


def _logic(kind: str) -> Callable[..., Value]:
    return lambda g, *x, out, **_: g.op(kind if out.dtype == np.bool_ else f"Bitwise{kind}", *x)


RULES: dict[str, Callable[..., Any]] = {
    **{kind.lower(): _logic(kind) for kind in ("And", "Or", "Xor", "Not")},
    **{f"reduce_{kind.lower()}": _reduction(f"Reduce{kind}") for kind in ("Sum", "Max", "Min")},
    "reduce_or": _reduction("ReduceMax"),
    "reduce_and": _reduction("ReduceMin"),
    "argmax": _reduction("ArgMax"),
    "argmin": _reduction("ArgMin"),
    "ne": lambda g, a, b, **_: g.op("Not", g.op("Equal", a, b)),
    "rem": lambda g, a, b, **_: g.op("Mod", a, b, fmod=1),
    "square": lambda g, x, **_: g.op("Mul", x, x),
    "integer_pow": lambda g, x, y, **_: g.op("Mul", x, x) if y == 2 else g.op("Pow", x, y),
    "rsqrt": lambda g, x, **_: g.op("Reciprocal", g.op("Sqrt", x)),
    "log1p": lambda g, x, **_: g.op("Log", g.op("Add", x, np.float32(1))),
    "expm1": lambda g, x, **_: g.op("Sub", g.op("Exp", x), np.float32(1)),
    "reshape": lambda g, x, out, dimensions, **_: g.reshape(
        g.transpose(x, dimensions or ()), out.shape
    ),
    "squeeze": lambda g, x, out, **_: g.reshape(x, out.shape),
    "transpose": lambda g, x, permutation, **_: g.transpose(x, permutation),
    "concatenate": lambda g, *parts, dimension, **_: g.op("Concat", *parts, axis=dimension),
    "broadcast_in_dim": _broadcast,
    "iota": _iota,
    "select_n": _select,
    "convert_element_type": _convert,
    "bitcast_convert_type": _bits,
    "shift_right_logical": _shift_right,
    "slice": _slice,
    "split": _split,
    "stack": _stack,
    "pad": _pad,
    "dot_general": _product,
    "conv_general_dilated": _convolution,
    "gather": _gather,
    "scatter": _scatter,
    "sort": _sort,
}
