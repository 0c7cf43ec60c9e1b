"""Follows a traced function, and writes the ONNX nodes for each of its operations."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core

from thct_jax.errors import UserError
from thct_jax.inference.onnx_writer.graph import Graph, Shape, Value, is_fixed
from thct_jax.inference.onnx_writer.indexing import Gather, flat_scatter
from thct_jax.inference.onnx_writer.rewrites import REWRITES

_ONE_TO_ONE = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "max", "min", "neg", "abs")},
    **{name: name.capitalize() for name in ("sign", "floor", "ceil", "sqrt", "pow", "exp", "log")},
    **{name: name.capitalize() for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: name.capitalize() for name in ("sinh", "cosh", "tanh", "erf")},
    **{"add_any": "Add", "logistic": "Sigmoid", "eq": "Equal", "lt": "Less", "gt": "Greater"},
    **{"le": "LessOrEqual", "ge": "GreaterOrEqual"},
}
_UNCHANGED = ("copy", "name", "optimization_barrier", "sharding_constraint", "stop_gradient")
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")
_SCATTERS = {"scatter": "none", **{f"scatter-{way}": way for way in ("add", "mul", "min", "max")}}
_END = 2**62  # An index past the end of any axis.


def to_onnx(
    function: Callable,
    example: jax.ShapeDtypeStruct,
    input_name: str,
    output_names: Sequence[str],
    metadata: dict[str, str],
) -> bytes:
    """The ONNX file of a function from a float32 array like `example` to one or more others."""
    traced = jax.jit(function).trace(example).jaxpr
    graph = _Converter(input_name, example.shape)
    results = graph.inline(traced, [input_name])
    for name, result, like in zip(output_names, results, traced.out_avals, strict=True):
        graph.add_output(name, result, like.shape)
    return graph.serialise(metadata)


class _Converter(Graph):
    def inline(self, traced: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = getattr(traced, "jaxpr", traced)
        values = dict(zip(jaxpr.constvars, getattr(traced, "consts", ()), strict=True))
        values |= dict(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> Value:
            literal = isinstance(atom, core.Literal)
            return np.asarray(atom.val, atom.aval.dtype) if literal else values[atom]

        for equation in jaxpr.eqns:
            if not equation.outvars:  # JAX 0.12 records an unstack of an empty axis.
                continue
            inputs = [read(atom) for atom in equation.invars]
            try:
                results = self._convert(equation, inputs)
            except NotImplementedError as lack:
                results = _fold_constants(equation, inputs, lack)
            results = results if isinstance(results, list) else [results]
            values |= dict(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, function: Callable, inputs: Sequence[Value], types: Sequence) -> list[Value]:
        return self.inline(jax.make_jaxpr(function)(*types), inputs)

    def _convert(self, equation: Any, inputs: list[Value]) -> Value | list[Value]:
        name, params, x = equation.primitive.name, equation.params, inputs[0] if inputs else None
        types, out = [atom.aval for atom in equation.invars], equation.outvars[0].aval
        match name:
            case _ if len(equation.outvars) == 1 and 0 in out.shape:
                # onnxruntime's optimiser drops an Expand to no elements.
                return self.cast(self.node("ConstantOfShape", self.sizes(out.shape)), out.dtype)
            case _ if name in _ONE_TO_ONE:
                return self.node(_ONE_TO_ONE[name], *inputs)
            case _ if name in _UNCHANGED:
                return inputs
            case _ if name in _CALLS:
                return self.inline(params.get("jaxpr") or params["call_jaxpr"], inputs)
            case _ if name in REWRITES:
                return self._apply(functools.partial(REWRITES[name], **params), inputs, types)
            case _ if name in _SCATTERS:
                return self._scatter(inputs, types, params, _SCATTERS[name])
            case "and" | "or" | "not" | "xor":
                return self.node("Bitwise" * (out.dtype != bool) + name.capitalize(), *inputs)
            case "div" if out.dtype.kind != "f":  # Runtimes round differently, so divide exactly.
                whole = self.node("Sub", x, self.node("Mod", *inputs, fmod=1))
                return self.node("Div", whole, inputs[1])
            case "div":
                return self.node("Div", *inputs)
            case "rem":
                return self.node("Mod", *inputs, fmod=1)
            case "round" if params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN:
                return self.node("Round", x)
            case "convert_element_type":
                return x if out.dtype == types[0].dtype else self.cast(x, out.dtype)
            case "select_n" if types[0].dtype == bool:
                return self._where(x, inputs[-1], inputs[1], out.dtype)
            case "dim_as_value":
                return self.cast(self.reshape(self.sizes([params["dim"]]), ()), out.dtype)
            case "iota":
                axis = params["dimension"]
                length = self.reshape(self.sizes([out.shape[axis]]), ())
                x = self.cast(self.node("Range", np.int64(0), length, np.int64(1)), out.dtype)
                return self._broadcast(x, {axis: out.shape[axis]}, out.shape)
            case "reduce_sum" | "reduce_prod" | "reduce_max" | "reduce_min":
                operator, axes = name.title().replace("_", ""), self.sizes(params["axes"])
                return self.node(operator, x, axes, keepdims=0) if params["axes"] else x
            case "argmax" | "argmin":
                x = self.node(f"Arg{name[3:].title()}", x, axis=params["axes"][0], keepdims=0)
                return self.cast(x, out.dtype)
            case "cumsum":
                return self.node("CumSum", x, np.int64(params["axis"]), reverse=params["reverse"])
            case "sort" if params["num_keys"] == 1:
                return self._sort(inputs, types[0], params["dimension"])
            case "top_k":
                count, axis = self.sizes([params["k"]]), params.get("axis", -1)
                values, places = self.node_with_outputs("TopK", 2, x, count, axis=axis)
                return [values, self.cast(places, np.int32)]
            case "gather":
                return self._gather(inputs, types, params, out)
            case "dot_general":
                y = self._matmul(inputs, [t.shape for t in types], params["dimension_numbers"])
                return self.reshape(y, out.shape)
            case "conv_general_dilated":
                return self._convolve(inputs, params)
            case "scan":
                return self._unroll(equation, inputs)
        return self._rearrange(name, inputs, types[0].shape if types else (), params, out.shape)

    def _rearrange(
        self, name: str, inputs: list[Value], shape: Shape, params: dict[str, Any], out: Shape
    ) -> Value | list[Value]:
        """The operations that only move values about."""
        x = inputs[0] if inputs else None
        match name:
            case "reshape":
                return self.reshape(self.transpose(x, params["dimensions"] or ()), out)
            case "squeeze":
                return self.reshape(x, out)
            case "transpose":
                return self.transpose(x, params["permutation"])
            case "broadcast_in_dim":
                sizes = dict(zip(params["broadcast_dimensions"], shape, strict=True))
                return self._broadcast(x, sizes, out)
            case "concatenate":
                return self.node("Concat", *inputs, axis=params["dimension"])
            case "slice":
                starts, limits = params["start_indices"], params["limit_indices"]
                ends = [_END if at == size else at for at, size in zip(limits, shape, strict=True)]
                return self.slice(x, starts, ends, range(len(shape)), params["strides"] or ())
            case "split":
                ends = list(itertools.accumulate(params["sizes"]))
                bounds = itertools.pairwise([0, *ends])
                return [self.slice(x, [start], [end], [params["axis"]]) for start, end in bounds]
            case "rev":
                count = len(axes := params["dimensions"])
                return self.slice(x, [-1] * count, [-_END] * count, axes, [-1] * count)
            case "pad":
                return self._pad(x, inputs[1], params["padding_config"])
        raise NotImplementedError(f"the operation `{name}`")

    def _where(self, condition: Value, chosen: Value, other: Value, dtype: np.dtype) -> Value:
        if dtype.kind != "b":
            return self.node("Where", condition, chosen, other)
        chosen, other = self.cast(chosen, np.int32), self.cast(other, np.int32)
        return self.cast(self.node("Where", condition, chosen, other), bool)  # It takes no bools.

    def _broadcast(self, x: Value, sizes: dict[int, Any], out: Shape) -> Value:
        """`sizes` maps each axis of `out` that `x` already has to its size in `x`."""
        shape = [sizes.get(axis, 1) for axis in range(len(out))]
        x = self.reshape(x, shape) if len(sizes) < len(out) else x
        growth = [1 if size == wanted else wanted for size, wanted in zip(shape, out, strict=True)]
        return x if shape == list(out) else self.node("Expand", x, self.sizes(growth))

    def _pad(self, x: Value, filling: Value, widths: Sequence[tuple[int, int, int]]) -> Value:
        before, after, between = zip(*widths, strict=True)
        if any(between):
            raise NotImplementedError("`pad` between elements")
        if min(*before, *after) < 0:
            starts, ends = [max(-n, 0) for n in before], [n if n < 0 else _END for n in after]
            x = self.slice(x, starts, ends, range(len(widths)))
        widths_to_add = [max(width, 0) for width in (*before, *after)]
        return self.node("Pad", x, self.sizes(widths_to_add), filling) if any(widths_to_add) else x

    def _sort(self, operands: list[Value], keys: Any, axis: int) -> list[Value]:
        """Sorts by the first operand. TopK keeps the order of equal keys."""
        x = operands[0] if keys.dtype != bool else self.cast(operands[0], np.int32)
        count = self.sizes([keys.shape[axis]])
        _, order = self.node_with_outputs("TopK", 2, x, count, axis=axis, largest=0)
        return [self.node("GatherElements", operand, order, axis=axis) for operand in operands]

    def _gather(self, inputs: list[Value], types: list, params: dict[str, Any], out: Any) -> Value:
        (x, starts), shape = inputs, types[0].shape
        numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
        promised = params["mode"] == lax.GatherScatterMode.PROMISE_IN_BOUNDS
        if promised and types[1].ndim == 1 and not isinstance(starts, str):
            # A slice becomes this where another axis has a symbolic size.
            first = dict(zip(numbers.start_index_map, np.asarray(starts).tolist(), strict=True))
            axes = [axis for axis, size in enumerate(sizes) if size != shape[axis]]
            ends = [first.get(axis, 0) + sizes[axis] for axis in axes]
            y = self.slice(x, [first.get(axis, 0) for axis in axes], ends, axes)
            return self.reshape(y, out.shape) if numbers.collapsed_slice_dims else y
        gather = Gather(shape, numbers, sizes)
        (x,) = self._apply(gather.operand, [x], types[:1])
        (indices,) = self._apply(gather.indices, [starts], types[1:])
        y = self.node("Gather", x, indices, axis=gather.axis)
        y = self.transpose(y, gather.result_order(out.ndim))
        if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
            return y
        (inside,) = self._apply(gather.inside, [starts], types[1:])
        if not isinstance(inside, str) and inside.all():
            return y
        return self._where(inside, y, np.asarray(params["fill_value"], out.dtype), out.dtype)

    def _scatter(self, inputs: list[Value], types: list, params: dict[str, Any], way: str) -> Value:
        numbers, mode = params["dimension_numbers"], params["mode"]
        flatten = functools.partial(flat_scatter, numbers=numbers, mode=mode)
        flat = self._apply(flatten, inputs, types)
        y = self.node("ScatterElements", *flat, reduction=way)
        return self.reshape(self.slice(y, [0], [-1], [0]), types[0].shape)

    def _matmul(self, inputs: list[Value], shapes: list[Shape], numbers: Any) -> Value:
        """Multiplies [batch, rows, summed] by [batch, summed, columns], as every runtime can."""
        operands = []
        for side, (x, shape, summed, batch) in enumerate(
            zip(inputs, shapes, *numbers, strict=True)
        ):
            free = [axis for axis in range(len(shape)) if axis not in (*summed, *batch)]
            groups = [free, summed] if side == 0 else [summed, free]
            groups = [batch, *groups] if batch else groups
            x = self.transpose(x, [axis for group in groups for axis in group])
            operands.append(self.reshape(x, [math.prod(shape[a] for a in g) for g in groups]))
        return self.node("MatMul", *operands)

    def _convolve(self, inputs: list[Value], params: dict[str, Any]) -> Value:
        if max(params["batch_group_count"], *params["lhs_dilation"]) > 1:
            raise NotImplementedError("a transposed convolution")
        *input_orders, output_order = params["dimension_numbers"]
        before, after = zip(*params["padding"], strict=True)
        y = self.node(
            "Conv",
            *map(self.transpose, inputs, input_orders),
            pads=[*map(int, before + after)],
            strides=list(params["window_strides"]),
            dilations=list(params["rhs_dilation"]),
            group=params["feature_group_count"],
        )
        return self.transpose(y, np.argsort(output_order))

    def _unroll(self, scan: Any, inputs: list[Value]) -> list[Value]:
        """Writes out each step of a loop of fixed length, as in a recurrent layer."""
        body, length = scan.params["jaxpr"], scan.params["length"]
        if not is_fixed(length):
            raise NotImplementedError("a loop over the clips of a batch")

        def count_unstacked(atoms: Sequence, types: Sequence) -> int:
            return sum(atom.aval.ndim == own.ndim for atom, own in zip(atoms, types, strict=True))

        carried = count_unstacked(scan.outvars, body.out_avals)
        whole = count_unstacked(scan.invars, body.in_avals)
        constants, carry = inputs[: whole - carried], inputs[whole - carried : whole]
        steps: dict[int, list[Value]] = {}
        for step in sorted(range(length), reverse=scan.params["reverse"]):
            rows = [self.node("Gather", x, np.int64(step)) for x in inputs[whole:]]
            results = self.inline(body, [*constants, *carry, *rows])
            carry = results[:carried]
            steps[step] = [self.node("Unsqueeze", y, self.sizes([0])) for y in results[carried:]]
        columns = zip(*(steps[step] for step in range(length)), strict=True)
        return [*carry, *(self.node("Concat", *column, axis=0) for column in columns)]


def _fold_constants(
    equation: Any, inputs: list[Value], lack: NotImplementedError
) -> Value | list[Value]:
    """Computes an operation that has no rule, which is possible if its inputs are constants."""
    sizes = [size for variable in equation.outvars for size in variable.aval.shape]
    if any(isinstance(value, str) for value in inputs) or not all(map(is_fixed, sizes)):
        raise UserError(
            f"The model uses {lack}, which the ONNX export has no rule for. Write that part of "
            "the model in other operations, or give --format=stablehlo."
        )
    results = equation.primitive.bind(*inputs, **equation.params)
    return list(results) if equation.primitive.multiple_results else results
