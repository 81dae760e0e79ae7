# SPDX-License-Identifier: MIT
"""A model's command for qx that leaves each prompt in a folder, and replies with the answer that lies beside it.

The prompt NAME.1.prompt.md is answered by NAME.1.answer.json. Without that file it declines, and a later run goes on.
"""

import json
import sys
from pathlib import Path

folder, name, prompt = Path(sys.argv[1]), (Path(sys.argv[1]) / "current").read_text(), sys.stdin.read()
with (folder / "calls").open("a") as calls:
    calls.write(".")
    stem = f"{name}.{calls.tell()}"
if (answer := folder / f"{stem}.answer.json").exists():
    print(answer.read_text())
else:
    (folder / f"{stem}.prompt.md").write_text(prompt)
    print(json.dumps({"type": "result", "subtype": "success", "is_error": False, "stop_reason": "refusal"}))
