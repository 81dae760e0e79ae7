# SPDX-License-Identifier: MIT
import re
import shlex

from support import PLANTED_SOURCE, qx, qx_json, with_repeats


def test_a_failure_shrinks_and_replays_and_a_pass_names_its_sizes(planted):
    source = with_repeats(planted, 1)
    (planted / PLANTED_SOURCE).write_text(source.replace("* factor", ""))
    failed = qx_json(planted, "gate", "scale", "--seed", 1, status=1)
    assert "The kind of case: an odd size" in failed["explanation"] and "rows=1 dim=1" in failed["explanation"]
    assert "all elements are wrong" in failed["diagnostic"] and "rows=" not in failed["diagnostic"]
    assert failed["explanation"] in qx(planted, *shlex.split(failed["replay"])[1:], status=1).stdout

    (planted / PLANTED_SOURCE).write_text(source)
    assert re.search(r"the largest checked: rows=65539, dim=131079", qx(planted, "gate", "scale", "--seed", 1).stdout)
