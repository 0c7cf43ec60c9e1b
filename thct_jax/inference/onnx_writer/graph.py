"""An ONNX graph under construction. It knows nothing of JAX."""

import ast
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from thct_jax.files import MARK

_OPSET = 18

Value = Any  # A tensor's name, or a constant array.
Shape = Sequence[Any]  # A size may be a formula of the input's length, such as `2*N`.


class Graph:
    """Has one float32 input, whose first axis may have any length."""

    def __init__(self, name: str, shape: Shape):
        self._input = _value_info(name, shape)
        self._outputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: dict[str, Any] = {}
        self._sizes = {str(shape[0]): self.node("Shape", name, end=1)}

    def add_output(self, name: str, result: Value, shape: Shape) -> None:
        self._nodes.append(helper.make_node("Identity", [self._name_of(result)], [name], name))
        self._outputs.append(_value_info(name, shape))

    def serialise(self, metadata: dict[str, str]) -> bytes:
        """Leaves out the nodes and constants that lead to no output."""
        nodes, needed = [], {output.name for output in self._outputs}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        constants = [tensor for name, tensor in self._constants.items() if name in needed]
        model = helper.make_model_gen_version(
            helper.make_graph(nodes[::-1], "thct_net", [self._input], self._outputs, constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            producer_name=MARK,
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def node(self, operator: str, *inputs: Value, **attributes: Any) -> Value:
        return self.node_with_outputs(operator, 1, *inputs, **attributes)[0]

    def node_with_outputs(
        self, operator: str, count: int, *inputs: Value, **attributes: Any
    ) -> list[Value]:
        """What depends only on constants is computed here, and adds no node."""
        # Nodes need names of their own in onnxruntime 1.19 to 1.21.
        name = f"{operator.lower()}{len(self._nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        if any(isinstance(value, str) for value in inputs):
            names = [self._name_of(value) for value in inputs]
            self._nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
            return outputs
        feeds = {str(index): np.asarray(value) for index, value in enumerate(inputs)}
        node = helper.make_node(operator, list(feeds), outputs, **attributes)
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(node, opsets={"": _OPSET}).run(None, feeds)
        return [np.asarray(result) for result in results]

    def cast(self, x: Value, dtype: Any) -> Value:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: Value, shape: Shape) -> Value:
        # Runtimes optimise best where the shape is a constant.
        if sum(not is_fixed(size) for size in shape) == 1 and 0 not in shape:
            return self.node("Reshape", x, self.sizes([s if is_fixed(s) else -1 for s in shape]))
        return self.node("Reshape", x, self.sizes(shape), allowzero=1)

    def transpose(self, x: Value, order: Iterable[int]) -> Value:
        order = [int(axis) for axis in order]
        return x if order == sorted(order) else self.node("Transpose", x, perm=order)

    def slice(self, x: Value, starts: Shape, ends: Shape, axes: Shape, steps: Shape = ()) -> Value:
        bounds = starts, ends, axes, steps or [1] * len(axes)
        return self.node("Slice", x, *map(self.sizes, bounds)) if len(axes) else x

    def sizes(self, shape: Shape) -> Value:
        """`shape` as a vector of int64."""
        if all(map(is_fixed, shape)):
            return np.array(shape, np.int64)
        formulas = (ast.parse(str(size), mode="eval").body for size in shape)
        return self.node("Concat", *map(self._size, formulas), axis=0)

    def _size(self, formula: ast.expr) -> Value:
        if (text := ast.unparse(formula)) not in self._sizes:
            self._sizes[text] = self._evaluate(formula)
        return self._sizes[text]

    def _evaluate(self, formula: ast.expr) -> Value:
        """The syntax is that of `jax.export.symbolic_shape`."""
        match formula:
            case ast.Constant(value):
                return np.array([value], np.int64)
            case ast.UnaryOp(ast.USub(), operand):
                return self.node("Neg", self._size(operand))
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as sign, right):
                return self.node(type(sign).__name__[:3], self._size(left), self._size(right))
            case ast.Call(ast.Name("mod" | "min" | "max" as name), arguments):
                return self.node(name.capitalize(), *map(self._size, arguments))
            case ast.Call(ast.Name("floordiv"), arguments):
                a, b = map(self._size, arguments)  # Div rounds towards zero, and Mod does not.
                return self.node("Div", self.node("Sub", a, self.node("Mod", a, b)), b)
        raise NotImplementedError(f"an axis of size {ast.unparse(formula)}")

    def _name_of(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        name = f"constant{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name


def is_fixed(size: Any) -> bool:
    return isinstance(size, int | np.integer)


def _value_info(name: str, shape: Shape) -> Any:
    sizes = [int(size) if is_fixed(size) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)
