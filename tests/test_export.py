from tests.exported import assert_exports_match
from tests.test_golden import import_golden


def test_a_fast_model(tiny_run, tmp_path):
    assert_exports_match(tiny_run, tmp_path)


def test_imported_weights_with_padded_strided_windows(tmp_path):
    run, _, _ = import_golden("padded", tmp_path)
    assert_exports_match(run.folder, tmp_path)
