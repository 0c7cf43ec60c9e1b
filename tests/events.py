"""Reads a run's TensorBoard file back."""

from pathlib import Path

from tensorboardX.proto.event_pb2 import Event


def read_events(run: Path) -> list[Event]:
    """Each record of the file has its length and two checksums around it."""
    records, events = b"".join(map(Path.read_bytes, run.glob("events.out.tfevents.*"))), []
    while records:
        length = int.from_bytes(records[:8], "little")
        events.append(Event.FromString(records[12 : 12 + length]))
        records = records[16 + length :]
    return events
