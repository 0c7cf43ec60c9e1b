"""A run's description: all that is needed to rebuild its model and feed it."""

import dataclasses
import importlib.metadata
import json
from pathlib import Path
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

from thct_jax.config import DESCRIPTION, config_from_keys, flatten
from thct_jax.data.measures import TrainingStatistics
from thct_jax.data.preprocess import Preprocessing
from thct_jax.data.records import open_dataset
from thct_jax.errors import UserError
from thct_jax.files import write_json
from thct_jax.runs.seen import SeenClips
from thct_jax.skeletons import Layout

if TYPE_CHECKING:
    from thct_jax.model.building import Network

FORMAT_VERSION = 3
_LIBRARIES = ("thct-jax", "jax", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    config: ConfigDict
    classes: list[str]
    layout: Layout
    typical: TrainingStatistics
    fingerprint: str  # Of the training data; empty for imported weights.
    earlier_epochs: tuple[int, ...] = ()  # What `config.epochs` was before the run went on.
    seen: SeenClips | None = None  # Imported weights and format 1 keep no record.
    fill_gaps: bool = False  # Nor were they trained with missed bodies filled in.
    chosen: tuple[str, ...] = ()  # The keys of `config` whose values came from the data.

    @property
    def input_shape(self) -> tuple[int, int, int, int]:
        """(T, M, V, C)."""
        return self.config.data.frames, *self.layout.shape

    @property
    def preprocessing(self) -> Preprocessing:
        data, layout = self.config.data, self.layout
        return Preprocessing(
            data.frames,
            layout.coordinates,
            data.normalise,
            margin=0.0 if data.average_frames else Preprocessing.margin,
            entities=len(layout.skeletons),
            has_score=layout.has_score,
            fill_gaps=self.fill_gaps,
            average_frames=data.average_frames,
        )

    def model(self, precision: str) -> "Network":
        from thct_jax.model.building import build_model  # Reading a run does not wait for Flax.

        return build_model(self.config, len(self.classes), self.layout, precision)

    def seen_clips(self, data_dir: str | None) -> SeenClips:
        """What the weights were trained on: as recorded, or else as the run's data shows it."""
        if self.seen:
            return self.seen
        data = self.config.data
        try:
            dataset = open_dataset(data.name, data.protocol, data.fold, data_dir)
        except UserError:
            return SeenClips.unknown()
        if self.fingerprint not in ("", dataset.fingerprint):
            return SeenClips.unknown()
        return dataclasses.replace(SeenClips.of(dataset), complete=not self.config.init_from)

    def save(self) -> None:
        installed = {d.name.replace("_", "-"): d for d in importlib.metadata.distributions()}
        description = {
            "format_version": FORMAT_VERSION,
            "config": flatten(self.config),
            "chosen_keys": self.chosen,
            "classes": self.classes,
            "layout": self.layout.to_json(),
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "typical": dataclasses.asdict(self.typical),
            "data_fingerprint": self.fingerprint,
            "versions": {name: installed[name].version for name in _LIBRARIES if name in installed},
            "earlier_epochs": self.earlier_epochs,
            "seen_clips": self.seen and self.seen.to_json(),
        }
        write_json(self.folder / DESCRIPTION, description)

    @classmethod
    def open(cls, folder: Path) -> "Run":
        path = folder / DESCRIPTION
        if not path.is_file():
            raise UserError(
                f"{folder} is not a run: it has no {DESCRIPTION}. Give the folder that "
                "`thct train` wrote; `thct crossval` writes one for each fold and seed."
            )
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored["format_version"]) <= FORMAT_VERSION:
                seen = stored.get("seen_clips")
                return cls(
                    folder=folder,
                    config=config_from_keys(stored["config"]),
                    classes=stored["classes"],
                    layout=Layout.from_json(stored["layout"]),
                    typical=TrainingStatistics(**stored["typical"]),
                    fingerprint=stored["data_fingerprint"],
                    earlier_epochs=tuple(stored.get("earlier_epochs", ())),
                    seen=SeenClips.from_json(seen) if seen else None,
                    fill_gaps=stored["preprocessing"].get("fill_gaps", False),
                    chosen=tuple(stored.get("chosen_keys", ())),
                )
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}). Copy the run again.") from error
        raise UserError(
            f"{folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade thct-jax."
        )
