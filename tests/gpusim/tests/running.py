"""Runs the built programs. CMake says where they are."""

import os
import subprocess
import unittest
from pathlib import Path

BIN = Path(os.environ["GPUSIM_BIN"])
PLANTED = BIN / "gpusim_planted"
FAULT = 99


def run(*command: object) -> subprocess.CompletedProcess[str]:
    """Both output streams are in the result's stdout."""
    return subprocess.run(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        check=False,
    )


def gpusim(*arguments: object) -> subprocess.CompletedProcess[str]:
    return run(BIN / "gpusim", *arguments)


def assert_each_is_caught(
    case: unittest.TestCase, mistakes: dict[str, str], *program: object
) -> None:
    """Given a mistake's name, the program must fail the run with that mistake's words."""
    for mistake, words in mistakes.items():
        with case.subTest(mistake):
            result = gpusim("--devices", 2, "--", *program, mistake)
            case.assertEqual(result.returncode, FAULT, result.stdout)
            case.assertIn(words, result.stdout)
