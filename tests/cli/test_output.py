# SPDX-License-Identifier: MIT
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("arguments", [["review", "--json"], ["review"], ["--version"]])
def test_output_to_a_full_disk_is_one_line_and_status_3(planted, arguments):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "qx", "-C", planted, *arguments]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)

    assert result.returncode == 3
    assert len(result.stderr.splitlines()) == 1 and "No space left on device" in result.stderr
