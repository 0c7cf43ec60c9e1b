import json
import zipfile

import numpy as np
import pytest
from scipy.special import softmax

from thct_jax.errors import UserError
from thct_jax.evaluation.scores import Scores
from thct_jax.evaluation.submission import write_assembly101_submission, write_h2o_submission


def unlabelled(ids, classes):
    ids = ids.split()
    logits = 5 * np.random.default_rng(classes).standard_normal((len(ids), classes), np.float32)
    return Scores(ids, np.full(len(ids), -1), list(map(str, range(classes))), logits, {})


def unzip(path, name):
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == [name]
        return json.loads(archive.read(name))


def test_h2o_labels_count_from_one_and_follow_the_ids(tmp_path):
    scores = unlabelled("10 2 001", 36)
    scores.logits[[0, 1, 2], [35, 0, 15]] = 100
    write_h2o_submission(tmp_path / "answer.zip", scores)
    answer = unzip(tmp_path / "answer.zip", "action_labels.json")
    assert list(answer.items()) == [("modality", "hand+obj"), ("1", 16), ("2", 1), ("10", 36)]


def test_assembly101_has_probabilities_for_every_segment_and_task(tmp_path):
    tasks = {
        "action": unlabelled("10 0 2", 1380),
        "verb": unlabelled("2 10 0", 24),
        "object": unlabelled("0 2 10", 90),
    }
    write_assembly101_submission(tmp_path / "preds.zip", tasks, missing_ids=["1"])
    submission = unzip(tmp_path / "preds.zip", "preds.json")
    results = submission.pop("results")
    assert submission == {"task": "recognition"} and list(results) == ["0", "1", "2", "10"]
    for task, scores in tasks.items():
        written = [results[segment][task] for segment in scores.ids]
        np.testing.assert_allclose(written, softmax(scores.logits, axis=1), rtol=1e-4)
        assert results["1"][task] == pytest.approx([1 / len(scores.classes)] * len(scores.classes))


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ({"verb": unlabelled("0", 24)}, "needs actions"),
        ({"action": unlabelled("0", 24)}, "1380 classes, but the run has 24"),
        ({"action": unlabelled("0", 1380), "verb": unlabelled("1", 24)}, "different segments"),
        ({"action": unlabelled("take_1", 1380)}, "'take_1'"),
        ({"action": unlabelled("0 7", 1380)}, "7 occurs 2 times"),
    ],
)
def test_scores_that_do_not_fit_the_challenge_are_refused(tmp_path, tasks, message):
    with pytest.raises(UserError, match=message):
        write_assembly101_submission(tmp_path / "preds.zip", tasks, missing_ids=["7"])
    assert not list(tmp_path.iterdir())
