"""What a model says of a clip or of a live frame."""

import dataclasses

UNFAMILIAR = "The clip is unlike the training clips, so it may be of none of the model's classes."


class InputWarning(UserWarning):
    """The clip differs from the training data in a way that may make its label wrong."""


class CrowdWarning(InputWarning):
    """A timeline left out people who were active."""

    def __init__(self, used: tuple[str | int, ...], others: tuple[str | int, ...]):
        super().__init__(used, others)
        self.used, self.others = used, others

    def __str__(self) -> str:
        used, others = (", ".join(map(str, names)) for names in (self.used, self.others))
        remedy = " Add --pairs to label every pair." if len(self.used) == 2 else ""
        return f"The timeline is of the entities {used}, but others were active: {others}.{remedy}"


@dataclasses.dataclass(frozen=True)
class Prediction:
    label: str | None  # None where the model cannot judge the clip; `warning` says why.
    scores: dict[str, float]  # The probability of each class; all equal without a label.
    warning: str | None = None
    # A calibrated run's distance of the clip from the training clips. Few of those exceed 1.
    novelty: float | None = None
    unfamiliar: bool = False  # The novelty is above 1, or nobody moves as they did in training.
