# SPDX-License-Identifier: MIT
import re
from collections import Counter

from support import PROJECT


def test_no_class_name_is_defined_twice():
    sources = [path for path in (PROJECT / "harness/qx").rglob("*.py") if "example" not in path.parts]
    names = Counter(name for path in sources for name in re.findall(r"(?m)^class (\w+)", path.read_text()))
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []
