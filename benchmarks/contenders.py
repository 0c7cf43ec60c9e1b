"""What the speed benchmark times: our model and the PyTorch one, behind the same three calls.

Each is built in a process of its own, so the libraries are imported only where they are used.
"""

import dataclasses
import resource
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from ml_collections import ConfigDict

from tests.sizes import SIZES
from thct_jax.config import load_config
from thct_jax.skeletons import Layout

_LEARNING_RATE = 1e-3


@dataclasses.dataclass(frozen=True)
class Problem:
    config: ConfigDict
    classes: int
    layout: Layout
    poses: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, size: str, batch: int) -> "Problem":
        name, classes, layout = SIZES[size]
        config, rng = load_config(name), np.random.default_rng(0)
        poses = rng.normal(size=(batch, config.data.frames, *layout.shape)).astype(np.float32)
        return cls(config, classes, layout, poses, rng.integers(classes, size=batch))

    def repeated(self, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The inputs of `train_steps`, with this batch for each step."""
        poses, labels = (np.stack([rows] * steps, axis=1) for rows in (self.poses, self.labels))
        return poses, labels, np.full(steps, _LEARNING_RATE, np.float32), steps


class Contender(Protocol):
    steps_per_call: int  # Of training.

    def compile(self, task: str) -> Callable[[], Any]:
        """Returns a call that starts "train", "evaluate" or "latency" (one clip) on the device."""

    def wait(self, result: Any) -> None: ...

    def peak_bytes(self) -> int: ...


class Ours:
    """The step of `thct train`, augmentation included, and the model of `thct_jax.load`."""

    def __init__(self, problem: Problem, precision: str):
        from thct_jax.training.step import Recipe, initial_state, steps_per_call

        problem.config.precision = precision
        self._problem, shape = problem, problem.poses.shape[1:]
        self._recipe = Recipe.of(problem.config, problem.classes, problem.layout)
        self._state = initial_state(self._recipe, shape, np.int32(0))
        self.steps_per_call = steps_per_call(self._recipe, shape, len(problem.poses))

    def compile(self, task: str) -> Callable[[], Any]:
        import jax

        from thct_jax.model.backends import compile_forward
        from thct_jax.training.step import compile_steps

        if task != "train":
            poses = jax.device_put(self._problem.poses[: 1 if task == "latency" else None])
            forward = compile_forward(self._recipe.model, jax.default_backend())
            variables = jax.device_put(jax.device_get(self._state.variables))
            self.wait(forward(variables, poses)["fused"])
            return lambda: forward(variables, poses)["fused"]
        inputs = jax.device_put(self._problem.repeated(self.steps_per_call))
        step = compile_steps(self._recipe).lower(self._state, *inputs).compile()

        def train() -> Any:
            self._state, figures = step(self._state, *inputs)
            return figures

        return train

    def wait(self, result: Any) -> None:
        result.block_until_ready()

    def peak_bytes(self) -> int:
        import jax

        statistics = jax.devices()[0].memory_stats()
        return statistics["peak_bytes_in_use"] if statistics else _peak_resident_bytes()


class Torch:
    """`form` is "plain", or a precision with none or some of "+channels_last" and "+compile"."""

    steps_per_call = 1

    def __init__(self, problem: Problem, form: str):
        import torch

        from benchmarks.torch_model import THCTNet

        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._config, self._form = problem.config, form
        model = THCTNet(problem.poses.shape[1:], problem.classes, problem.config.model)
        self._model = model.to(self._device)
        torch.backends.cudnn.benchmark = form != "plain"
        if "channels_last" in form:
            model.use_channels_last()
        self._forward = torch.compile(model, dynamic=False) if "compile" in form else model
        self._poses = torch.tensor(problem.poses, device=self._device)
        self._labels = torch.tensor(problem.labels, device=self._device)

    def compile(self, task: str) -> Callable[[], Any]:
        import torch

        config, parameters = self._config, self._model.parameters()
        options = {"lr": _LEARNING_RATE, "weight_decay": config.optimizer.weight_decay}
        options |= {} if self._form == "plain" else {"fused": self._device == "cuda"}
        optimizer = (
            torch.optim.AdamW(parameters, **options)
            if config.optimizer.name == "adamw"
            else torch.optim.SGD(parameters, momentum=0.9, nesterov=True, **options)
        )
        criterion = torch.nn.CrossEntropyLoss(label_smoothing=config.loss.smoothing)
        autocast = torch.autocast(self._device, torch.bfloat16, enabled="bfloat16" in self._form)
        poses = self._poses[: 1 if task == "latency" else None]

        def train() -> None:
            optimizer.zero_grad()
            with autocast:
                first, second = (
                    criterion(logits / config.loss.temperature, self._labels)
                    for logits in self._forward(poses)
                )
            (first + second).backward()
            optimizer.step()

        def infer() -> Any:
            with torch.no_grad(), autocast:
                return sum(self._forward(poses)) / 2

        def call() -> Any:
            if self._model.training != (task == "train"):
                self._model.train(task == "train")
            return train() if task == "train" else infer()

        if "compile" in self._form:
            self.wait(call())
            torch.cuda.empty_cache()
        return call

    def wait(self, result: Any) -> None:
        import torch

        if self._device == "cuda":
            torch.cuda.synchronize()

    def peak_bytes(self) -> int:
        import torch

        on_gpu = self._device == "cuda"
        return torch.cuda.max_memory_allocated() if on_gpu else _peak_resident_bytes()


def peak_gflops(precision: str) -> float:
    """The best rate of large products."""
    import torch
    from torch.utils.benchmark import Timer

    device, side = ("cuda", 8192) if torch.cuda.is_available() else ("cpu", 2048)
    matrix = torch.randn(side, side, dtype=getattr(torch, precision), device=device)
    timer = Timer("a @ a", globals={"a": matrix}, num_threads=torch.get_num_threads())
    return 2e-9 * side**3 / min(timer.blocked_autorange(min_run_time=1).times)


def compare(size: str) -> dict[str, Any]:
    """Gives both models the same weights. Returns how far their logits differ, and the work."""
    import jax
    import torch
    from flax.traverse_util import flatten_dict

    from benchmarks.torch_model import THCTNet
    from thct_jax.devices import fastest_precision
    from thct_jax.model.backends import compile_forward
    from thct_jax.model.building import build_model
    from thct_jax.model.flops import forward_flops

    problem, rng = Problem.of(size, batch=2), np.random.default_rng(0)
    ours = build_model(problem.config, problem.classes, problem.layout, "float32")

    def draw(path: tuple, like: jax.ShapeDtypeStruct) -> np.ndarray:
        noise = rng.normal(size=like.shape).astype(np.float32)
        if like.ndim > 1 and path[-1].key != "alpha":
            return noise * np.float32(0.5 / np.sqrt(like.size / like.shape[-1]))
        return 0.1 * noise + {"scale": 1, "variance": 1, "alpha": 0.05}.get(path[-1].key, 0)

    shapes = jax.eval_shape(ours.init, jax.random.key(0), problem.poses)
    variables = jax.tree.map_with_path(draw, shapes)
    theirs = THCTNet(problem.poses.shape[1:], problem.classes, problem.config.model).eval()
    theirs.load_flax(flatten_dict(variables, sep="/"))
    logits = jax.device_get(compile_forward(ours, jax.default_backend())(variables, problem.poses))
    with torch.no_grad():
        expected = dict(
            zip(("transformer", "cnn"), theirs(torch.tensor(problem.poses)), strict=True)
        )
    errors = [abs(logits[k] - v.numpy()).max() / abs(logits[k]).max() for k, v in expected.items()]
    return {
        "logit_error": float(max(errors)),
        "gflop": forward_flops(ours, problem.poses.shape[1:]) / 1e9,
        "device": jax.devices()[0].device_kind,
        "precision": fastest_precision(),
    }


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
