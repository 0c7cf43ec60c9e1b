"""What the tests of the builders share."""

import numpy as np

from thct_jax.data.records import open_dataset
from thct_jax.tfds_builders.prepare import prepare


def prepared(dataset, folder, *raw, protocol=""):
    """Prepares `raw` (by default FOLDER/raw) into FOLDER/data, and opens it."""
    prepare(dataset, raw or [folder / "raw"], data_dir=str(folder / "data"))
    return reopened(dataset, folder, protocol)


def reopened(dataset, folder, protocol="", fold=0):
    return open_dataset(dataset, protocol, fold, str(folder / "data"))


def sbu_text(stored):
    """From normalised [T, 2, 15, 3]."""
    rows = [[frame + 7, *pose.ravel().tolist()] for frame, pose in enumerate(stored)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def sbu_files(pairs=("s01s02", "s02s03", "s01s03"), seed=0):
    rng = np.random.default_rng(seed)
    return {
        f"{pair}/{kind:02}/001/skeleton_pos.txt": sbu_text(
            rng.random((kind + 3, 2, 15, 3)).round(5)
        )
        for pair in pairs
        for kind in (1, 8)
    }


def write_few_sbu_clips(folder, seed=0):
    """Two clips for each fold."""
    for name, text in sbu_files(("s01s02", "s02s03", "s01s03", "s02s01", "s04s02"), seed).items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_bytes(text)
    return folder


def saved_otherwise(data, separator=b" "):
    """The same text as other tools save it."""
    plain = data.replace(b"\r\n", b"\n")
    return [
        plain,
        b"\xef\xbb\xbf" + plain,
        plain.replace(b"\n", b"\r\n"),
        plain.replace(b"\n", b"  \n\n"),
        plain.rstrip(),
        plain.replace(separator, b"\t"),
        plain.replace(separator, b";").replace(b".", b","),
        b"Export of 3 March\n\n" + plain,
    ]


def damaged(data, count=150):
    """Seeded copies with a stretch cut out, or overwritten by what is no digit."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        start, length = rng.integers(len(data)), rng.integers(1, 400)
        junk = bytes(rng.choice(list(b'\x00\xff\n ,;"x-e[}'), rng.integers(4)).tolist())
        yield data[:start] + junk + data[start + length :]
