"""Videos drawn from synthetic clips, and a small model in RTMO's form that finds their joints.

Each joint of each person is a dot with a colour of its own, on black. The model gives the centre
of the pixels of each colour, so its answer depends on all that happens to the picture on the way.
"""

import itertools
from fractions import Fraction

import av
import numpy as np
import onnx
from PIL import Image, ImageDraw

from thct_jax.data.synthetic import generate_clip

WIDTH, HEIGHT, FPS = 240, 180, 20
PEOPLE, JOINTS = 3, 17
# RGB, 80 apart, and without the greys that rtmlib pads with.
COLOURS = np.array([c for c in itertools.product((0, 80, 160, 240), repeat=3) if len(set(c)) > 1])
COLOURS = COLOURS[: PEOPLE * JOINTS]
_FROM_SBU = [0, 0, 0, 0, 0, 3, 6, 4, 7, 5, 8, 9, 12, 10, 13, 11, 14]
_FACE = np.pad([(0, 2), (4, -4), (-4, -4), (8, 2), (-8, 2)], [(0, 12), (0, 0)])


def in_pixels(poses):
    """Synthetic 3D poses as COCO's joints in the picture, seen from the side: [T, 2, 17, 3]."""
    between = (poses[0, 1] - poses[0, 0]).mean(axis=0) * [1, 0, 1]
    right = between / np.linalg.norm(between)
    depth = np.cross(right, [0, 1, 0])
    points = poses[:, :, _FROM_SBU] @ np.stack([right + 0.6 * depth, [0, -1, 0]], axis=1)
    points -= (points.max(axis=(0, 1, 2)) + points.min(axis=(0, 1, 2))) / 2
    scale = min(75, 0.4 * WIDTH / points[..., 0].max())
    points = (scale * points + [WIDTH / 2, HEIGHT / 2] + _FACE).round()
    return np.concatenate([points, np.ones((*points.shape[:3], 1))], axis=-1).astype(np.float32)


def filmed_clip(name="bow", seed=0):
    return in_pixels(generate_clip(name, np.random.default_rng(seed)))


def draw(bodies):
    """One frame's [M, 17, 3] as RGB."""
    image = Image.new("RGB", (WIDTH, HEIGHT))
    for (x, y, seen), colour in zip(bodies.reshape(-1, 3), COLOURS.tolist(), strict=False):
        if seen:
            ImageDraw.Draw(image).rectangle((x - 1, y - 1, x + 1, y + 1), tuple(colour))
    return np.asarray(image)


def write_video(path, poses, fps=FPS, times=None, change=lambda image: image, **options):
    """Lossless, unless there is a `codec`. `times` are in seconds, and `setup` gets the stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec, setup = options.pop("codec", "libx264rgb"), options.pop("setup", lambda stream: None)
    lossless = codec == "libx264rgb"
    with av.open(str(path), "w", container_options=options) as file:
        settings = {"crf": "0", "preset": "ultrafast"} if lossless else {}
        stream = file.add_stream(codec, Fraction(fps), settings)
        context = stream.codec_context
        context.height, context.width, _ = change(draw(poses[0])).shape
        context.pix_fmt = "rgb24" if lossless else "yuv420p"
        if times is not None:
            context.time_base = Fraction(1, 1000)
        setup(stream)
        for index, bodies in enumerate(poses):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(change(draw(bodies))), "rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(1000 * times[index]), context.time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_model(path, side=WIDTH, joints=JOINTS):
    """From BGR [1, 3, side, side] to boxes [1, 3, 5] and keypoints [1, 3, 17, 3], as RTMO's are."""
    dots = PEOPLE * joints
    graph = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18]>
        dots (float[1, 3, {side}, {side}] input)
        => (float[1, D, 5] dets, float[1, D, V, 3] keypoints)
        <int64[2] flat = {{3, -1}}, int64[1] zero = {{0}}, int64[1] one = {{1}},
         int64[1] two = {{2}}, int64[4] bodies = {{1, {PEOPLE}, {joints}, -1}},
         float dim = {{60}}, float near = {{30}}, float unit = {{1}}, float far = {{10000}}>
        {{
            pixels = Reshape(input, flat)
            brightest = ReduceMax<keepdims = 0>(pixels, zero)
            darkest = ReduceMin<keepdims = 0>(pixels, zero)
            saturation = Sub(brightest, darkest)
            coloured = Greater(saturation, dim)
            values = Compress<axis = 1>(pixels, coloured)
            places = Compress<axis = 0>(grid, coloured)
            offsets = Sub(values, colours)
            errors = Abs(offsets)
            error = ReduceMax<keepdims = 0>(errors, one)
            matches = Less(error, near)
            mask = Cast<to = 1>(matches)
            sums = MatMul(mask, places)
            shaped = Reshape(sums, bodies)
            totals, counts = Split<axis = 3, num_outputs = 2>(shaped)
            divisors = Max(counts, unit)
            points = Div(totals, divisors)
            scores = Min(counts, unit)
            keypoints = Concat<axis = 3>(points, scores)
            unseen = Sub(unit, scores)
            penalty = Mul(unseen, far)
            moved = Add(points, penalty)
            low = ReduceMin<keepdims = 0>(moved, two)
            high = ReduceMax<keepdims = 0>(points, two)
            sure = ReduceMax<keepdims = 0>(scores, two)
            dets = Concat<axis = 2>(low, high, sure)
        }}""")
    y, x = np.indices((side, side)).reshape(2, -1)
    constants = {
        "grid": np.stack([x, y, np.ones_like(x)], 1),
        "colours": COLOURS[:dots, ::-1, None],
    }
    for name, values in constants.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    onnx.save(graph, path)
    return path
