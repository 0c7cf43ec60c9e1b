"""`thct prepare recordings`, and times in seconds for `thct prepare poses`."""

import numpy as np
import pytest

from tests.pose_files import walkers
from tests.prepared import saved_otherwise
from thct_jax.data.records import open_dataset
from thct_jax.errors import UserError
from thct_jax.tfds_builders.prepare import prepare

TAKES = ("take1", "take10", "take2", "take3", "take4")
EVENTS = [("hug", 2, 4), ("kick", 5, 6), ("hug", 61, 63)]  # In seconds, at 10 frames a second.
SEGMENTS = [[20, 40, 1], [50, 60, 2], [610, 630, 1]]


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    for seed, take in enumerate(TAKES):
        np.save(tmp_path / f"raw/{take}.npy", walkers(700, seed=seed))
    return tmp_path / "raw"


def write(path, header, row, events=EVENTS, takes=TAKES):
    rows = [row(take, *event) for take in takes for event in events]
    path.write_text("\n".join([header, *rows, ""]))
    return path


def prepared(source, builder="recordings", protocol="", fold=0, **options):
    data = str((source if source.is_dir() else source.parent).parent / "data")
    prepare(builder, [source], "mine", data, channels="xyz", **options)
    return open_dataset("mine", protocol, fold, data)


def segments_of(data):
    return {
        name: rows.tolist()
        for split in data.splits.values()
        for name, rows in zip(split.ids, split.segments, strict=True)
    }


def assert_as_annotated(data):
    assert data.classes == ["background", "hug", "kick"] and data.layout.fps == 10
    assert segments_of(data) == {f"{take}.npy": SEGMENTS for take in TAKES}


def clock(seconds):
    return f"{seconds // 60:02}:{seconds % 60:02}.000"


@pytest.mark.parametrize(
    ("header", "times", "options"),
    [
        ("start,end,fps", lambda a, b: f"{10 * a},{10 * b},10", {}),
        ("start,end,fps", lambda a, b: f"{a + 0.01},{b},10", {}),
        ("start,end,fps", lambda a, b: f"{a + 0.01:e},{b:e},10", {}),
        ("start,end", lambda a, b: f"{clock(a)},{clock(b)}", {"fps": 10}),
        ("Start (s),Stop (s)", lambda a, b: f"{a},{b}", {"fps": 10}),
        ("start,end", lambda a, b: f"{a},{b}", {"fps": 10, "time_unit": "seconds"}),
    ],
)
def test_frames_seconds_and_clock_times_give_the_same_segments(raw, header, times, options):
    def row(take, label, start, end):
        return f"{take}.npy,{label},{times(start, end)}"

    manifest = write(raw / "notes.csv", f"path,label,{header}", row)
    assert_as_annotated(prepared(manifest, **options))


def test_a_manifest_in_seconds_reads_however_it_was_saved(raw):
    row = "{}.npy {} {}.01 {}.01 10".format
    manifest = write(raw / "notes.csv", "path label start end fps", row)
    for text in saved_otherwise(manifest.read_bytes()):
        manifest.write_bytes(text.replace(b",npy", b".npy"))
        assert_as_annotated(prepared(manifest))


@pytest.mark.parametrize("builder", ["recordings", "poses"])
@pytest.mark.parametrize("fps", [None, 10])
@pytest.mark.parametrize("events", [EVENTS, [("hug", 2, 30), ("kick", 35, 65)]])
def test_whole_seconds_are_not_taken_for_frames(raw, builder, fps, events):
    manifest = write(raw / "notes.csv", "path,label,start,end", "{}.npy,{},{},{}".format, events)
    with pytest.raises(UserError, match=r"look like seconds.*--time_unit=seconds"):
        prepared(manifest, builder, fps=fps)
    assert prepared(manifest, builder, time_unit="frames").splits["train"].ids


def test_clips_are_cut_by_seconds(raw):
    manifest = write(raw / "notes.csv", "path,label,start_s,end_s", "{}.npy,{},{},{}".format)
    with pytest.raises(UserError, match=r"in seconds, but it has no frame rate\. Add --fps"):
        prepared(manifest, "poses")
    for split in prepared(manifest, "poses", fps=10).splits.values():
        for name, poses in zip(split.ids, split.poses(), strict=True):
            file, start, end = name.replace("[", ":").rstrip("]").split(":")
            expected = np.load(raw / file)[int(10 * float(start)) : int(10 * float(end))]
            np.testing.assert_array_equal(poses, expected.astype(np.float32))


def test_boris_aggregated_events(raw, capsys):
    header = (
        "Observation id\tTime offset (s)\tFPS (frame/s)\tSubject\tBehavior\tBehavior type\t"
        "Start (s)\tStop (s)\tMedia file name"
    )

    def row(take, label, start, end):
        kind = "STATE" if end else "POINT"
        cells = f"o{take}", 3, "10.000", "No focal subject", label, kind, start + 3, end + 3
        return "\t".join(map(str, (*cells, f"C:\\videos\\{take}.mp4")))

    export = write(raw / "events.tsv", header, row, [*EVENTS, ("blink", 7, 0)])
    assert_as_annotated(prepared(export))
    assert "left out 5 point events" in capsys.readouterr().err


def test_boris_tabular_events_in_a_folder(raw):
    header = "Observation id,x\n,\nTime,Media file path,FPS,Subject,Behavior,Status"

    def rows(take, label, start, end):
        ends = (start, "START"), (end, "STOP")
        return "\n".join(f"{time}.000,/v/{take}.avi,10.0,,{label},{what}" for time, what in ends)

    for take in TAKES:
        export = write(raw / f"{take}.csv", header, rows, takes=[take])
    assert_as_annotated(prepared(raw))

    export.write_text(export.read_text().rpartition("63.000")[0])
    with pytest.raises(UserError, match=r"take4\.csv, line 8: 'hug' has 'START', without"):
        prepared(raw)


def eaf(events, origin=0):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{time}" TIME_VALUE="{1000 * time - origin}"/>'
        for _, *times in events
        for time in times
    )
    tiers = "".join(
        f'<TIER TIER_ID="{label}"><ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="t{start}" '
        f'TIME_SLOT_REF2="t{end}"><ANNOTATION_VALUE>{label if start > 2 else ""}'
        "</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>"
        for label, start, end in events
    )
    video = f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///other.mp4" TIME_ORIGIN="{origin}"/>'
    return (
        f"<ANNOTATION_DOCUMENT><HEADER>{video}</HEADER><TIME_ORDER>{slots}</TIME_ORDER>{tiers}"
        "</ANNOTATION_DOCUMENT>"
    )


def test_elan_files(raw):
    for index, take in enumerate(TAKES):
        (raw / f"{take}.eaf").write_text(eaf(EVENTS, origin=300 * index))
    assert_as_annotated(prepared(raw, fps=10))

    (raw / "take1.npy").unlink()
    with pytest.raises(UserError, match="no poses for 'take1' or 'other'"):
        prepared(raw, fps=10)
    (raw / "take1.eaf").write_text(eaf(EVENTS)[:-30])
    with pytest.raises(UserError, match=r"take1\.eaf: is damaged, or is not an ELAN file"):
        prepared(raw, fps=10)


def test_the_annotation_that_starts_later_wins(raw):
    events = [("hug", 100, 300), ("kick", 150, 200), ("Background", 280, 290)]
    manifest = write(raw / "notes.csv", "path,label,start,end", "{}.npy,{},{},{}".format, events)
    data = prepared(manifest)
    expected = [[100, 150, 1], [150, 200, 2], [200, 280, 1], [290, 300, 1]]
    assert segments_of(data)["take1.npy"] == expected
    assert data.caveats[0].startswith("Annotations that overlap an earlier one: 5,")


def test_subjects_stay_on_one_side_and_each_recording_is_tested_once(raw):
    def row(take, label, start, end):
        return f"{take}.npy,{label},{10 * start},{10 * end},{take[:5]}"

    manifest = write(raw / "notes.csv", "path,label,start,end,subject", row)
    tested = [prepared(manifest, "recordings", "folds", k).splits["test"].ids for k in range(4)]
    assert sorted(tested) == [["take1.npy", "take10.npy"], *([f"{t}.npy"] for t in TAKES[2:])]
    assert prepared(manifest).splits["test"].ids in tested


def test_a_recording_at_another_rate_is_resampled(raw):
    slow = np.load(raw / "take4.npy")
    np.save(raw / "take4.npy", slow.repeat(2, axis=0))

    def row(take, label, start, end):
        return f"{take}.npy,{label},{start},{end},{20 if take == 'take4' else 10},{split(take)}"

    def split(take):
        return "test" if take == "take4" else "train"

    data = prepared(write(raw / "notes.csv", "path,label,start_s,end_s,fps,split", row))
    assert_as_annotated(data)
    np.testing.assert_allclose(next(data.splits["test"].poses()), slow, rtol=1e-6)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("take1.npy,hug,650,750,train,", r"take1\.npy\[650:750\] lies outside its recording"),
        ("take1.npy,hug,300,320,test,", r"take1\.npy: its rows are in different splits"),
        ("take1.npy,hug,300,320,train,fast", "line 17: fps is 'fast'"),
        ("take1.npy,hug,1:2:3:4,9,train,", "line 17: start is '1:2:3:4'"),
    ],
)
def test_a_bad_row_is_named(raw, row, message):
    header = "path,label,start,end,split,fps"
    manifest = write(raw / "notes.csv", header, "{}.npy,{},{}0,{}0,train,".format)
    manifest.write_text(f"{manifest.read_text()}{row}\n")
    with pytest.raises(UserError, match=message):
        prepared(manifest)
