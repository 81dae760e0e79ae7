# SPDX-License-Identifier: MIT
"""Taking secrets, this machine's name and its folders out of a text."""

import os
import re
import socket
from pathlib import Path
from typing import Any

HIDDEN = "[hidden]"
_SECRET_WORD = r"token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|license)[ _-]?key"
_SECRET_NAME = re.compile(rf"(?:^|_)(?:{_SECRET_WORD}|key|pass|pat|auth)(?:_BEDROCK)?$|PASSWORD$|TOKEN$", re.IGNORECASE)
# A shorter value is a stand-in such as `test`, and hiding it would damage other words.
_SHORTEST_SECRET = 8
_KNOWN_FORMATS = re.compile(
    r"""
      \b(?: gh[pousr]_ | github_pat_ | glpat- | sk-(?:ant|proj)- | xox[a-z]- | pypi- | ya29\. ) [\w.-]{8,}
    | \b(?: sk- | hf_ | npm_ | AIza ) (?=[\w-]{0,80}[A-Z\d]) [\w-]{20,}
    | \b(?: AKIA | ASIA ) [A-Z\d]{12,}
    | \beyJ [\w-]{8,} \. [\w.-]{8,}
    | (?<=://) [^\s/@]{1,300} (?=@)
    | -----BEGIN[ A-Z]*PRIVATE\ KEY----- .*? (?: -----END[ A-Z]*----- | \Z )
    """,
    re.VERBOSE | re.DOTALL,
)
# The value has a digit, unlike the word in a compiler's "unexpected token: identifier".
_LABELLED = re.compile(
    rf"""((?:{_SECRET_WORD})["']?\s?[=:]\s?["']?|\bBearer\ )(?=[^\s"']{{0,80}}\d)[^\s"']{{6,}}""", re.IGNORECASE
)
_ANY_LABELLED = re.compile(rf"((?:{_SECRET_WORD}|bearer|basic)\W{{1,4}}(?:is )?)\S{{6,}}", re.IGNORECASE)
_OPAQUE = re.compile(r"[A-Za-z\d+]{12,}")
# A host of such a name gives nothing away, and hiding it would garble the record.
_ORDINARY_NAMES = {"", "localhost", "host", "cpu", "gpu", "xpu", "intel", "nvidia", "sycl", "qx", "kernel", "build"}


def without_folders(text: str, root: Path) -> str:
    """Paths in the workspace become relative, and those in the home folder begin with ~."""
    for folder, inside, itself in ((root, "", "."), (Path.home(), "~/", "~"), (Path.home().resolve(), "~/", "~")):
        if len(folder.parts) > 1 and str(folder) in text:
            start = rf"(?:(?<![\w./-])|(?<=-[IL])|(?<=-isystem)|(?<=file://)){re.escape(str(folder))}"
            text = re.sub(rf"{start}(?![\w-])", itself, re.sub(f"{start}/", inside, text))
    # A name that is not UTF-8 reaches Python with surrogates, which JSON cannot hold.
    return text.encode(errors="replace").decode()


def without_credentials(text: str) -> str:
    """Those of the environment, and those that their form gives away. It is exact enough for source code."""
    secrets = {os.environ[name].strip() for name in os.environ if _SECRET_NAME.search(name)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return _KNOWN_FORMATS.sub(HIDDEN, text)


def cleaned(text: str, root: Path) -> str:
    text = _LABELLED.sub(rf"\1{HIDDEN}", without_credentials(without_folders(text, root)))
    host = socket.gethostname().partition(".")[0]
    if host.lower() in _ORDINARY_NAMES:
        return text
    return re.sub(rf"(?i)(?<![\w-]){re.escape(host)}(?:\.[a-z][\w-]+)*(?![\w-])", "[host]", text)


def cleaned_data(data: Any, root: Path) -> Any:
    """With each text in its mappings and lists cleaned."""
    if isinstance(data, dict):
        return {key: cleaned_data(item, root) for key, item in data.items()}
    if isinstance(data, list):
        return [cleaned_data(item, root) for item in data]
    return cleaned(data, root) if isinstance(data, str) else data


def cleaned_output(text: str, root: Path) -> str:
    """Of a user's own program, such as a gate, which may print any secret: all that could be one goes."""

    def plain(word: re.Match[str]) -> str:
        return HIDDEN if re.search(r"\d", word[0]) or len(re.findall("[a-z][A-Z]", word[0])) > 2 else word[0]

    text = _ANY_LABELLED.sub(rf"\1{HIDDEN}", cleaned(text, root))
    return _OPAQUE.sub(plain, text)
