"""ELAN's annotation files."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from thct_jax.formats.labels.events import event_example, find_poses
from thct_jax.formats.labels.example import Example
from thct_jax.formats.labels.times import Seconds
from thct_jax.formats.reading import Reader
from thct_jax.formats.text import damage_named, read_bytes
from thct_jax.progress import say


def list_elan(path: Path, clips: Sequence[Path], read: Reader) -> list[Example]:
    """The annotations of every independent tier. An empty one takes its tier's name."""
    with damage_named(str(path), "an ELAN file"):
        document = ElementTree.fromstring(read_bytes(path))
        media = [dict(video.attrib) for video in document.iter("MEDIA_DESCRIPTOR")]
        origin = int(media[0].get("TIME_ORIGIN", 0)) if media else 0
        times = {
            slot.attrib["TIME_SLOT_ID"]: Seconds((int(slot.attrib["TIME_VALUE"]) + origin) / 1000)
            for slot in document.iter("TIME_SLOT")
            if "TIME_VALUE" in slot.attrib
        }
        tiers = [tier for tier in document.iter("TIER") if len(tier)]
        events = [
            (
                (note.findtext("ANNOTATION_VALUE") or "").strip() or tier.attrib["TIER_ID"],
                (times[note.attrib["TIME_SLOT_REF1"]], times[note.attrib["TIME_SLOT_REF2"]]),
                tier.get("PARTICIPANT", ""),
            )
            for tier in tiers
            if "PARENT_REF" not in tier.attrib
            for note in tier.iter("ALIGNABLE_ANNOTATION")
        ]
    if dependent := [tier.get("TIER_ID", "") for tier in tiers if "PARENT_REF" in tier.attrib]:
        say(f"{path}: left out the tiers that depend on others: {', '.join(dependent)}.")
    videos = [unquote(video.get("MEDIA_URL", "")) for video in media[:1]]
    poses = find_poses([path.name, *videos], clips, str(path))
    return [event_example(poses, path.parent, read, *event) for event in events]
