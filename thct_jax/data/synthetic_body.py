"""A jointed body with the 15 joints of the SBU skeleton, posed by forward kinematics."""

import numpy as np

# What poses a body, and its value at rest. Angles are in degrees.
REST = {
    "step": 0.0,  # Metres walked towards the other person.
    "turn": 0.0,  # The whole body, to the left.
    "twist": 0.0,  # The chest, to the left.
    "lean": 0.0,  # The chest, forwards.
    "left_arm": 0.0,  # Raised forwards.
    "right_arm": 0.0,
    "left_elbow": 12.0,
    "right_elbow": 12.0,
    "cross": 0.0,  # Raised arms, towards the middle.
    "wrap": 0.0,  # At 90, elbows bend towards each other instead of upwards.
    "left_leg": 0.0,  # Raised forwards.
    "right_leg": 0.0,
    "left_knee": 5.0,
    "right_knee": 5.0,
}

# Metres: spine, head, half the shoulders, upper arm, forearm, half the hips, thigh, shin.
LENGTHS = np.array([0.5, 0.2, 0.18, 0.29, 0.33, 0.1, 0.43, 0.43])

_FORWARD, _UP, _RIGHT = 0, 1, 2
_STRIDE = 1.1  # Metres for two steps.


def pose_body(controls: dict[str, np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Turns a value of each control for each of T frames into [T, V, 3], facing +x with y up."""
    spine, head, shoulders, upper_arm, forearm, hips, thigh, shin = lengths
    body = _rotation(_UP, controls["turn"])
    chest = body @ _rotation(_RIGHT, -controls["lean"]) @ _rotation(_UP, controls["twist"])
    neck = spine * chest[..., _UP]
    nod = chest @ _rotation(_RIGHT, -0.4 * controls["lean"])

    # The gait follows the distance walked, and fades out when the body stands.
    phase = 2 * np.pi * controls["step"] * body[:, _FORWARD, _FORWARD] / _STRIDE
    pace = np.tanh(len(phase) * np.abs(np.gradient(controls["step"])))
    arms, legs = [], []
    for side, sign in (("left", -1), ("right", 1)):
        swing = sign * pace * np.sin(phase)
        lift = pace * np.maximum(sign * np.cos(phase), 0)

        arm = chest @ _rotation(_UP, sign * controls["cross"])
        arm = arm @ _rotation(_RIGHT, controls[f"{side}_arm"] - 12 * swing)
        lower_arm = arm @ _rotation(_UP, sign * controls["wrap"])
        lower_arm = lower_arm @ _rotation(_RIGHT, np.abs(controls[f"{side}_elbow"]))
        shoulder = 0.92 * neck + sign * shoulders * chest[..., _RIGHT]
        elbow = shoulder - upper_arm * arm[..., _UP]
        arms += [shoulder, elbow, elbow - forearm * lower_arm[..., _UP]]

        leg = body @ _rotation(_RIGHT, controls[f"{side}_leg"] + 22 * swing + 12 * lift)
        lower_leg = leg @ _rotation(_RIGHT, -np.abs(controls[f"{side}_knee"]) - 40 * lift)
        hip = sign * hips * body[..., _RIGHT]
        knee = hip - thigh * leg[..., _UP]
        legs += [hip, knee, knee - shin * lower_leg[..., _UP]]

    joints = np.stack([neck + head * nod[..., _UP], neck, neck / 2, *arms, *legs], axis=1)
    joints[..., _FORWARD] += controls["step"][:, None]
    joints[..., _UP] -= joints[..., _UP].min(axis=1, keepdims=True)  # One foot is on the floor.
    return joints


def turn_about_vertical(points: np.ndarray, degrees: float) -> np.ndarray:
    return points @ _rotation(_UP, np.array(degrees)).T


def _rotation(axis: int, degrees: np.ndarray) -> np.ndarray:
    """Right-handed rotation matrices, [..., 3, 3]."""
    radians = np.radians(degrees)
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*radians.shape, 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., a, a] = matrix[..., b, b] = np.cos(radians)
    matrix[..., b, a] = np.sin(radians)
    matrix[..., a, b] = -matrix[..., b, a]
    return matrix
