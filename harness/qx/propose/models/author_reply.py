# SPDX-License-Identifier: MIT
"""What the author answers, and the patch that it amounts to."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from pydantic import Field

from qx.base.errors import BadInput
from qx.base.files import plain_text, without_bom
from qx.base.limits import MIB, SOURCE_BYTES
from qx.contract.records.patch import Patch
from qx.contract.workspace import Kernel
from qx.cpp.text import code_only
from qx.propose.models.clients import Reply
from qx.propose.models.context import Briefing, editable_paths
from qx.propose.models.prompts import clip
from qx.propose.patches import candidates


class Answers(Reply):
    """The standing questions, one short sentence each."""

    bottleneck: str = Field("", description="Does the newest profile agree with the assumed bottleneck? How old is it?")
    unknown: str = Field("", description="What is unknown, and what is the cheapest way to learn it?")
    fusion: str = Field("", description="What could be fused?")
    compile_time: str = Field("", description="What is decided at run time that could be fixed at compile time?")
    precision: str = Field("", description="Does the tolerance leave precision unspent?")
    bug: str = Field("", description="Is it a bug, not a bottleneck?")
    structure: str = Field("", description="Has the input data structure to exploit?")


class Edit(Reply):
    path: str = Field(description="As in the heading above the file.")
    old: str = Field(description="Text that stands exactly once in the file, spaces included.")
    new: str
    # Under a schema, a list may stop after its first item if each item ends in long text.
    another_follows: bool = Field(False, description="Whether another edit comes after this one.")


class Knob(Reply):
    name: str = Field(description="A `constexpr int` of the variant's source whose value is a literal.")
    values: list[int]


class AuthorReply(Reply):
    answers: Answers = Answers()
    title: str = Field(min_length=1, description="What changes, in at most ten words.")
    hypothesis: str = Field(description="The one cost that this removes, and why, in one or two sentences.")
    variant: str = Field("", description="A short snake_case name for a new variant. Empty with edits.")
    source: str = Field("", description="The whole C++ source of a new variant. Empty with edits.")
    edits: list[Edit] = Field([], description="Replacements in existing files, applied in order. Empty with a source.")
    knobs: list[Knob] = Field([], description="The constants worth tuning, with the values to try.")
    constraints: list[str] = Field([], description="Formulas that must hold for the variant to be used.")
    requires: list[str] = Field([], description="Capabilities that a new variant needs, such as fp16 or xmx.")
    new_ideas: list[str] = Field([], description="Up to three other ideas for later, one sentence each.")


class Unusable(BadInput):
    """A well-formed reply that gives no candidate. Its message goes back to the model."""


def writes_new_variant(briefing: Briefing) -> bool:
    contract = briefing.kernel.contract
    return not contract.variants or (contract.routed and briefing.goal != "simpler")


def new_source_path(kernel: Kernel, reply: AuthorReply) -> str:
    name = reply.variant or ("rewrite" if kernel.contract.variants else "first")
    return f"{kernel.folder}/variants/{candidates.free_name(kernel, name)}.cpp"


def to_patch(briefing: Briefing, reply: AuthorReply) -> tuple[Patch, str]:
    """The patch and the variant that it adds or changes. Raises BadInput, in words for the model."""
    if bool(reply.source.strip()) == bool(reply.edits):
        raise Unusable("the reply must give either `source` or `edits`, and it gave both or neither.")
    if len(reply.source) + sum(len(edit.new) for edit in reply.edits) > SOURCE_BYTES // 4:
        raise Unusable(f"the code is longer than the limit of {SOURCE_BYTES // 4 // MIB} MiB.")
    kernel = briefing.kernel
    if reply.edits and not kernel.contract.variants:
        raise Unusable("the kernel has no source to edit yet. Give `source`, a whole first variant.")
    if reply.edits:
        texts = {path: kernel.workspace.read(path) or "" for path in editable_paths(kernel)}
        return _changing(briefing, reply, edited(texts, reply.edits))
    if writes_new_variant(briefing):
        return _adding(briefing, reply)
    path = kernel.source_path(briefing.incumbents[0])
    if not kernel.contract.routed or kernel.workspace.settings.is_frozen(path):
        raise Unusable(f"{path} may not be replaced as a whole. Give the smallest `edits` that make the change.")
    return _changing(briefing, reply, {path: _as_file(reply.source)})


def edited(texts: Mapping[str, str], edits: Sequence[Edit]) -> dict[str, str]:
    """The files that `edits` touch. A file keeps its own line ends, though the model saw and writes plain ones."""
    changed: dict[str, str] = {}
    for number, edit in enumerate(edits, 1):
        path = posixpath.normpath(edit.path.strip())
        if path not in texts:
            allowed = clip(", ".join(texts) or "none", 1000)
            raise Unusable(f"edit {number}: {clip(edit.path, 200)!r} may not be edited. These may: {allowed}.")
        if not without_bom(edit.old).strip():
            raise Unusable(f"edit {number}: `old` is empty. Quote the text of {path} that is to be replaced.")
        text = changed.get(path, texts[path])
        old = re.compile(r"\r?\n".join(map(re.escape, plain_text(edit.old).split("\n"))))
        if not (found := old.search(text)):
            raise Unusable(f"edit {number}: `old` is not in {path}. Copy it exactly, spaces included.")
        if old.search(text, found.start() + 1 + found[0].startswith("\r\n")):
            raise Unusable(f"edit {number}: `old` stands more than once in {path}. Add the lines around it.")
        new = plain_text(edit.new).replace("\n", "\r\n" if "\r\n" in text else "\n")
        changed[path] = text[: found.start()] + new + text[found.end() :]
    return changed


def _adding(briefing: Briefing, reply: AuthorReply) -> tuple[Patch, str]:
    kernel, source = briefing.kernel, _as_file(reply.source)
    for variant in kernel.contract.variants:
        if _code(kernel.source(variant)) == _code(source):
            raise Unusable(f"the reply changes nothing: its source is that of the variant {variant}.")
    name = posixpath.basename(new_source_path(kernel, reply)).removesuffix(".cpp")
    patch = candidates.from_source(
        kernel, briefing.device, name, source, _knobs(reply), reply.constraints, reply.requires
    )
    if frozen := [path for path in patch.paths if kernel.workspace.settings.is_frozen(path)]:
        raise Unusable(f"a new variant would change {frozen[0]}, which is frozen. Give `edits`.")
    return patch, name


def _changing(briefing: Briefing, reply: AuthorReply, contents: Mapping[str, str]) -> tuple[Patch, str]:
    kernel = briefing.kernel
    patch = kernel.workspace.patch_to(contents)
    if all(_code(change.before or "") == _code(change.after or "") for change in patch.files):
        raise Unusable("the reply changes nothing but comments and spaces, if those.")
    variants = [*briefing.incumbents, *kernel.contract.variants]
    variant = next((name for name in variants if kernel.source_path(name) in patch.paths), variants[0])
    changed = kernel.workspace.patched(patch).kernel(kernel.name)
    if not kernel.workspace.settings.is_frozen(kernel.contract_path):
        patch = candidates.then(patch, candidates.with_knobs(changed, variant, _knobs(reply), reply.constraints))
    return patch, variant


def _knobs(reply: AuthorReply) -> dict[str, list[int]]:
    return {knob.name: list(dict.fromkeys(knob.values)) for knob in reply.knobs if knob.values}


def _as_file(source: str) -> str:
    """Without the code fence that some models put even inside a JSON string."""
    fenced = re.fullmatch(r"```[\w+]*\n(.*)```", source.strip(), re.DOTALL)
    return (fenced[1] if fenced else source).strip() + "\n"


def _code(source: str) -> list[str]:
    return re.findall(r"\w+|\S", code_only(without_bom(source)))
