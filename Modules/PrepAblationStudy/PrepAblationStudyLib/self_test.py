"""What Reload and Test runs. It leaves the scene alone."""

import tomllib
import unittest
from pathlib import Path

from PrepAblationStudyLib import study_file


def run_self_test(test: unittest.TestCase) -> None:
    cohort = Path.home() / 'a "cohort".csv'
    for text in study_file.templates().values():
        study = tomllib.loads(study_file.with_cohort(text, cohort))
        test.assertEqual(Path(study["cohort"]), cohort)
        test.assertIn(study["baseline"], [arm["name"] for arm in study["arm"]])
