import csv
from xml.etree import ElementTree

import numpy as np
import pytest

from thct_jax.data.synthetic import generate_clip
from thct_jax.evaluation.metrics import compute_metrics
from thct_jax.evaluation.scores import Scores
from thct_jax.reports.clip_report import MAX_MISTAKES, MAX_PAIRS, write_clip_report
from thct_jax.reports.predictions import is_predictions_file, write_predictions
from thct_jax.skeletons import SBU, Layout

CLIP = generate_clip("kick", np.random.default_rng(0))
HISTORY = [
    {"epoch": 1, "step": 5, "learning_rate": 0.1, "train/loss": 2.0, "train/top1": 0.25},
    {"epoch": 2, "step": 10, "learning_rate": 0.1, "train/loss": np.nan, "train/top1": 0.5},
    {"epoch": 3, "step": 15, "learning_rate": 0.01, "train/loss": 1.0, "train/top1": 1.0}
    | {"validation/top1": 0.75, "validation/loss": 1.5},
]


def five_clips(classes=("hug", "kick", "push", "unseen")):
    """Clips 1 and 4 are wrong, the second of them more confidently."""
    votes = np.eye(4, dtype=np.float32)
    cnn = votes[[0, 1, 1, 1, 2]] * np.float32([[4], [3], [4], [4], [1]])
    transformer = votes[[0, 0, 1, 0, 1]] * np.float32([[4], [1], [4], [1], [9]])
    ids, labels = [f"{classes[0]} {row}" for row in range(5)], np.array([0, 0, 1, 1, 2])
    streams = {"cnn": cnn, "transformer": transformer}
    return Scores(ids, labels, list(classes), (cnn + transformer) / 2, streams)


@pytest.fixture
def report(tmp_path):
    def write(scores, history=HISTORY, text="A run"):
        write_clip_report(
            tmp_path / "report.html",
            title=text,
            clips=scores.predictions(),
            metrics=compute_metrics(scores) | {"caveats": [text]},
            history=history,
            layout=Layout((SBU, SBU)),
            read_poses=lambda row: CLIP[: row + 1],
        )
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        return ElementTree.fromstring(page[page.index("<main>") : page.rindex("</html>")])

    return write


def texts(elements):
    return ["".join(element.itertext()) for element in elements]


def table(page, section):
    return [texts(row) for row in page.findall(f"section[@id='{section}']//tr")[1:]]


def test_the_tables_hold_the_counts(report):
    page = report(five_clips())
    assert texts(page.iter("strong"))[:3] == ["60.0%", "50.0%", "40.0%"]
    assert "Top-5" not in "".join(page.itertext())
    assert [[row[0], row[1], *row[-2:]] for row in table(page, "streams")] == [
        ["Fusion", "60.0%", "", ""],
        ["CNN", "80.0%", "0", "1"],
        ["Transformer", "60.0%", "1", "1"],
    ]
    assert table(page, "confusion") == [
        ["hug", "1", "1", "", ""],
        ["kick", "", "2", "", ""],
        ["push", "", "1", "", ""],
        ["unseen", "", "", "", ""],
    ]
    assert table(page, "classes") == [
        ["push", "1", "0.0%", "0.0%", "0.0%", "kick (1)"],
        ["hug", "2", "66.7%", "100.0%", "50.0%", "kick (1)"],
        ["kick", "2", "66.7%", "50.0%", "100.0%", ""],
    ]


def test_the_most_confident_mistake_comes_first_with_its_own_clip(report):
    cards = report(five_clips()).findall("section[@id='mistakes']//figure")
    assert [card.findtext(".//code") for card in cards] == ["hug 4", "hug 1"]
    assert [len(card.find("svg/g")) for card in cards] == [5, 2]
    odds = np.exp([0, 4.5, 0.5, 0])
    assert texts(cards[0].iter("p")) == [
        f"Predictedkick{odds[1] / odds.sum():.1%}",
        f"Truepush{odds[2] / odds.sum():.1%}",
    ]


def test_the_curves_lie_on_their_axis(report):
    top1, loss, validation_loss, _ = report(five_clips()).findall("section[@id='curves']//figure")
    assert texts(top1.iter("span")) == ["train 100%", "validation 75%"]
    level = {label.text: float(label.get("y")) for label in top1.iter("text")}
    heights = [
        float(point.split(",")[1]) for point in top1.find(".//polyline").get("points").split()
    ]
    shares = (heights[-1] - np.array(heights)) / (level["100%"] - level["0%"])
    assert shares == pytest.approx([0.75, 0.5, 0])
    assert len(loss.find(".//polyline").get("points").split()) == 2
    assert texts([*loss.iter("span"), *validation_loss.iter("span")]) == [
        "train 1",
        "validation 1.5",
    ]


def test_users_text_stays_text_and_nothing_is_loaded(report, tmp_path):
    text = "\"'></title><script>alert(1)</script> & é"
    page = report(five_clips((text, "=1+1", "&lt;", "拥抱")), text=text)
    assert [row[0] for row in table(page, "confusion")] == [text, "=1+1", "&lt;", "拥抱"]
    assert texts(page[1:3]) == [text, text]  # The caveat comes before any figure.
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not any(word in source for word in ("<script", "src=", "href=", "url(", "@import"))


@pytest.mark.parametrize("history", [[], HISTORY[:1]])
def test_one_stream_no_mistakes_and_little_history(report, history):
    logits = np.eye(3, dtype=np.float32)
    page = report(Scores(list("abc"), np.arange(3), list("xyz"), logits, {"cnn": logits}), history)
    assert table(page, "classes") == [[name, "1", *["100.0%"] * 3, ""] for name in "xyz"]
    assert len(page.findall(".//figure")) == 3 * len(history)


def test_many_classes_give_pairs_and_a_small_file(report, tmp_path):
    rng = np.random.default_rng(0)
    labels, logits = rng.integers(8, 1380, 3000), rng.random((3000, 1380), np.float32)
    labels[:50], logits[:40, 9] = 7, 2
    ids, classes = list(map(str, range(3000))), [f"class {k}" for k in range(1380)]
    page = report(Scores(ids, labels, classes, logits, {"cnn": logits}))
    assert table(page, "confusion")[0] == ["class 7", "class 9", "40", "80.0%"]
    assert texts(page.iter("h3"))[1] == "Top-5"
    assert len(table(page, "confusion")) == MAX_PAIRS
    assert len(table(page, "classes")) == len(set(labels))
    assert len(page.findall(".//figcaption")) == MAX_MISTAKES
    assert (tmp_path / "report.html").stat().st_size < 2e6


def test_the_table_of_clips_starts_with_the_likeliest_wrong_labels(tmp_path):
    path = tmp_path / "predictions.csv"
    write_predictions(path, five_clips(("=hug", 'é, "kick"', "@push", "")).predictions())
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["clip"] for row in rows] == [f"'=hug {n}" for n in (4, 1, 3, 0, 2)]
    odds = np.exp([0, 4.5, 0.5, 0])
    shares = [f"{share:.4f}" for share in odds[1:3] / odds.sum()]
    assert list(rows[0].values())[1:] == ["'@push", 'é, "kick"', *shares, "0"]
    assert is_predictions_file(path) and path.read_bytes().startswith(b"\xef\xbb\xbf")
