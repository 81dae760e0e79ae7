# SPDX-License-Identifier: MIT
"""A model's command that lets a person or an agent answer qx's prompts through files.

    models: {command: [python3, /path/to/answer_by_files.py, /path/to/FOLDER]}

Each prompt appears as FOLDER/NNNN-ROLE.prompt.md, and states the reply's format. Write the reply, one JSON object, to
FOLDER/NNNN-ROLE.reply.json. It is taken as soon as it is whole JSON, and the prompt is then renamed to .answered.md.
qx may have two prompts open at once, and several runs may share a folder.

    python3 answer_by_files.py FOLDER --open [--wait SECONDS]

lists the prompts that qx still waits on, leaving out those that it has called off.

With --no-wait after the folder, a prompt without a reply fails at once and stays open. A later call takes the reply.
The folder then serves one run.
"""

import argparse
import fcntl
import json
import os
import sys
import time
from pathlib import Path

POLL_S = 0.2


def ask(folder: Path, role: str, prompt: bytes) -> str:
    with (folder / "numbers").open("a") as numbers:
        fcntl.flock(numbers, fcntl.LOCK_EX)
        stem = folder / f"{os.fstat(numbers.fileno()).st_size + 1:04}-{role}"
        numbers.write(".")
    # The lock dies with this process, which tells a prompt that was called off from an open one.
    with stem.with_suffix(".partial").open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(prompt)
        file.flush()
        shown = Path(file.name).rename(stem.with_suffix(".prompt.md"))
        parent = os.getppid()
        while (reply := whole_reply(stem.with_suffix(".reply.json"))) is None:
            if os.getppid() != parent:
                sys.exit("qx has ended")
            time.sleep(POLL_S)
        shown.rename(stem.with_suffix(".answered.md"))
    return reply


def ask_without_waiting(folder: Path, role: str, prompt: bytes) -> str:
    stem = folder / f"{len(list(folder.glob('*.answered.md'))) + 1:04}-{role}"
    shown = stem.with_suffix(".prompt.md")
    if not shown.exists():
        stem.with_suffix(".partial").write_bytes(prompt)
        stem.with_suffix(".partial").rename(shown)
    if (reply := whole_reply(stem.with_suffix(".reply.json"))) is None:
        sys.exit(f"{shown.name} has no reply yet")
    shown.rename(stem.with_suffix(".answered.md"))
    return reply


def unanswered(folder: Path) -> list[Path]:
    prompts = sorted(folder.glob("*.prompt.md"))
    return [each for each in prompts if not whole_reply(each.with_name(each.name.replace("prompt.md", "reply.json")))]


def whole_reply(path: Path) -> str | None:
    try:
        text = path.read_text(encoding="utf-8-sig")
        json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
    except (OSError, ValueError):
        return None
    return text


def is_open(prompt: Path) -> bool:
    try:
        with prompt.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def show_open(folder: Path, wait_s: float) -> None:
    ends = time.monotonic() + wait_s
    while not (prompts := list(filter(is_open, sorted(folder.glob("*.prompt.md"))))) and time.monotonic() < ends:
        time.sleep(POLL_S)
    for prompt in prompts:
        reply = prompt.with_name(prompt.name.replace(".prompt.md", ".reply.json"))
        is_broken = reply.exists() and whole_reply(reply) is None
        print(f"{prompt}{f'  ({reply.name} is not whole JSON)' * is_broken}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--open", action="store_true", help="list the open prompts")
    parser.add_argument("--wait", type=float, default=0, metavar="SECONDS", help="for a first open prompt")
    parser.add_argument("--no-wait", action="store_true", help="fail where the reply is not there yet")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.open:
        show_open(arguments.folder, arguments.wait)
    else:
        asking = ask_without_waiting if arguments.no_wait else ask
        sys.stdout.buffer.write(asking(arguments.folder, os.environ["QX_ROLE"], sys.stdin.buffer.read()).encode())


if __name__ == "__main__":
    main()
