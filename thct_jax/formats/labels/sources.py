"""The labelled clips in whatever a user names: class folders, manifests, pickles or arrays."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from thct_jax.errors import UserError
from thct_jax.formats.labels.annotations import list_annotations
from thct_jax.formats.labels.boris import is_boris, list_boris
from thct_jax.formats.labels.elan import list_elan
from thct_jax.formats.labels.example import DEFAULT_PROTOCOL, Example
from thct_jax.formats.labels.folders import find_clips, list_folders, report_left_out
from thct_jax.formats.labels.label_map import label_map_beside, name_classes
from thct_jax.formats.labels.manifest import (
    TABLES,
    check_is_no_manifest,
    is_manifest,
    list_manifest,
)
from thct_jax.formats.labels.spelling import as_unicode, split_and_rest, tidy
from thct_jax.formats.labels.stgcn import label_file_of, list_arrays
from thct_jax.formats.reading import read_clip
from thct_jax.formats.recordings import visible_entries
from thct_jax.formats.videos import Model
from thct_jax.progress import say

WHAT_TO_GIVE = (
    "Give a folder of CLASS/clip or {train,val,test}/CLASS/clip, a manifest CSV with the columns "
    "path and label, BORIS's or ELAN's annotations, MMAction2's annotation .pkl, or ST-GCN's "
    "arrays. Extract any archive first."
)
_PICKLES = (".pkl", ".pickle")
_ELAN = ".eaf"


def list_examples(
    raw: Sequence[Path],
    entities: int,
    label_map: Path | None = None,
    time_unit: str = "",
    model: Model = None,
) -> list[Example]:
    """Lists the clips without reading them, and names on stderr each file that is left out."""
    listed: dict[Path, list[Example]] = {}
    unused: dict[Path, str] = {}
    used = set()
    read = functools.partial(read_clip, entities=entities, model=model)

    @functools.cache
    def clips_beside(folder: Path) -> list[Path]:
        return [clip for clip in find_clips(folder)[0] if not _is_from_a_tool(clip)]

    for path in raw:
        sources, clips, others = _look_in(path)
        unused |= others | dict.fromkeys(clips, "is in no class folder or list of clips")
        for source in sources:
            if source.is_dir():
                listed[source] = list_folders(source, _in_folders(source, clips), read)
            elif label_file_of(source):
                listed[source], arrays = list_arrays(source)
                used.add(arrays)
            elif source.suffix.lower() in _PICKLES:
                listed[source] = list_annotations(source, entities)
            elif _is_from_a_tool(source):
                list_events = list_elan if source.suffix.lower() == _ELAN else list_boris
                listed[source] = list_events(source, clips_beside(source.parent), read)
            else:
                listed[source] = list_manifest(source, read, time_unit)
        if not all(listed[s] or _is_from_a_tool(s) for s in sources) or not any(
            map(listed.get, sources)
        ):
            report_left_out(others)
            raise UserError(f"Found no clips in {path}. {WHAT_TO_GIVE}")

    examples = _combine(listed)
    pickles = [source for source in listed if source.suffix.lower() in _PICKLES]
    if pickles and not label_map:
        label_map = label_map_beside(pickles[0], examples)
    if label_map:
        say(as_unicode(f"The names of the classes come from {label_map}."))
        examples = name_classes(examples, label_map)
        used.add(label_map)
    taken = {example.recording for example in examples}
    taken |= {str(path.resolve()) for path in (*used, *listed)}
    report_left_out({path: why for path, why in unused.items() if str(path.resolve()) not in taken})
    return _with_tidy_labels(examples)


def _look_in(path: Path) -> tuple[list[Path], list[Path], dict[Path, str]]:
    """The sources of labels that `path` stands for, and a folder's clips and other files."""
    if not path.is_dir():
        path = label_file_of(path) or path
        return [path] if path.suffix.lower() in (*_PICKLES, *TABLES, _ELAN) else [], [], {}
    clips, others = find_clips(path)
    # A folder may stand for the listings in it, since `tfds build` takes only folders.
    files = [file for file in visible_entries(path) if file.is_file()]
    listings = [file for file in files if is_manifest(file)]
    if not listings and (exports := list(filter(_is_from_a_tool, files))):
        return exports, clips, others
    if not listings and (in_folders := _in_folders(path, clips)):
        for file in files:
            check_is_no_manifest(file, in_folders)
        return [path], clips, others
    listings = listings or [file for file in files if file.suffix.lower() in _PICKLES]
    splits = {_split_in_name(listing) for listing in listings} - {None}
    if len(listings) > max(len(splits), 1):
        names = ", ".join(file.name for file in listings[:9])
        raise UserError(f"{path}: holds several lists of clips ({names}). Name those to use.")
    return listings, clips, others


def _is_from_a_tool(path: Path) -> bool:
    """Is it ELAN's or BORIS's?"""
    return path.suffix.lower() == _ELAN or (is_boris(path) and not is_manifest(path))


def _in_folders(root: Path, clips: list[Path]) -> list[Path]:
    return [clip for clip in clips if clip != root and (clip.parent != root or clip.is_dir())]


def _combine(listed: dict[Path, list[Example]]) -> list[Example]:
    """The examples of all sources, with ids that stay apart."""
    splits = _splits_of_sources(listed)
    ids = [example.id for examples in listed.values() for example in examples]
    is_one_set = splits or all(map(_is_from_a_tool, listed))
    keep_ids = len(listed) == 1 or (is_one_set and len(set(ids)) == len(ids))
    combined = []
    for source, examples in listed.items():
        prefix = "" if keep_ids else f"{source.resolve().name}/"
        for example in examples:
            clip_id = unicodedata.normalize("NFC", as_unicode(prefix + example.id))
            own = {DEFAULT_PROTOCOL: splits[source]} if splits else example.splits
            combined.append(dataclasses.replace(example, id=clip_id, splits=own))
    return combined


def _splits_of_sources(listed: dict[Path, list[Example]]) -> dict[Path, str]:
    """Sources with names such as x_train.pkl and x_val.pkl are themselves the splits."""
    splits = {source: split for source in listed if (split := _split_in_name(source))}
    named = set(splits.values())
    has_own = any(example.splits for examples in listed.values() for example in examples)
    if has_own or "train" not in named or len(named) < 2:
        return {}
    if unnamed := [source for source in listed if source not in splits]:
        raise UserError(
            f"{unnamed[0]}: its name does not say which split it is, as the others' do. "
            "Put train, val or test in its name."
        )
    # MMAction2 and ST-GCN call their test split "val". As validation, it would pick the checkpoint.
    if "test" not in named and all(source.suffix.lower() in _PICKLES for source in listed):
        return {source: "train" if split == "train" else "test" for source, split in splits.items()}
    return splits


def _split_in_name(source: Path) -> str | None:
    return split_and_rest(re.sub("(?<=[a-z])(?=[A-Z])", "_", source.resolve().name))[0]


def _with_tidy_labels(examples: list[Example]) -> list[Example]:
    spellings: dict[str, str] = {}
    tidied = []
    for example in examples:
        if not (label := tidy(example.label)):
            raise UserError(f"{example.id}: the name of its class is blank. Give it one.")
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise UserError(
                f"{example.id}: there are the classes {other!r} and {label!r}. Use one."
            )
        tidied.append(dataclasses.replace(example, label=label))
    return tidied
