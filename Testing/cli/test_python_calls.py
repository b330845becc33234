"""The functions of the Python interface that run a command's own code."""

import pandas
import pytest
from support.small_model import write_cohort

from SlicerPrepAblation import api
from SlicerPrepAblation.cli.parser import COMMANDS


def test_every_command_is_a_function():
    assert set(COMMANDS) <= set(api.__all__)
    assert all(callable(getattr(api, name)) for name in api.__all__)


def test_a_call_gives_the_commands_rows_and_prints_nothing(tmp_path, prepablation, capfd):
    cohort, seen = write_cohort(tmp_path, "ab"), []
    capfd.readouterr()

    table = api.scan(cohort, output=tmp_path / "-new table.csv", on_progress=seen.append)

    assert capfd.readouterr() == ("", "")
    assert (table, bool(seen)) == (prepablation("scan", cohort, "--json").rows, True)
    assert pandas.DataFrame(table).groupby("case").chosen.sum().to_dict() == {"a": 2, "b": 2}
    assert (tmp_path / "-new table.csv").is_file()
    assert "Saved" in table.messages[-1]


def test_a_failed_case_is_a_row_and_a_warning(tmp_path):
    cohort = write_cohort(tmp_path, "ab")
    (tmp_path / "1" / "flair.nii").write_bytes(b"broken")
    (tmp_path / "steps.json").write_text('{"recipe": [{"step": "zscore"}]}')

    with pytest.warns(UserWarning, match="b: "):
        table = api.preprocess(cohort, tmp_path / "out", tmp_path / "steps.json", sequences=["flair", "t1ce"])

    assert pandas.DataFrame(table).set_index("case").status.to_dict() == {"a": "done", "b": "failed"}


def test_a_mask_is_made_scored_and_corrected(tmp_path, small_model):
    cohort = write_cohort(tmp_path, "z")
    outcomes = api.segment(cohort, tmp_path / "out", model=small_model)
    with pytest.warns(UserWarning, match="trained on this patient"):
        scores = pandas.DataFrame(api.evaluate(tmp_path / "out", cohort))

    (corrected,) = api.correct(outcomes[0].folder, tmp_path / "0" / "seg.nii", labels="binary", mask_only=True)

    assert pandas.DataFrame(outcomes.rows())["volumes_ml.lesion"][0] == pytest.approx(scores.predicted_ml[0], abs=0.01)
    assert corrected["volumes_ml.lesion"] == pytest.approx(scores.reference_ml[0], abs=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.scan(".", outptu="x.csv"), "no keyword 'outptu'. It has .*output"),
        (lambda: api.models("remove"), "not an action. Give one of list"),
        (lambda: api.fuse(".", "out", method="best"), "invalid choice: 'best'"),
        (lambda: api.fuse(".", "out", method=["mean", "fitted"]), "takes one value"),
        (lambda: api.compare("-absent.csv", baseline="a"), "absent.csv"),
    ],
)
def test_a_wrong_call_is_an_input_error(call, cause):
    with pytest.raises(api.InputError, match=cause):
        call()
