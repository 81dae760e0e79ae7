# SPDX-License-Identifier: MIT
"""The author and the advisor, with a scripted model and a real workspace. Nothing is compiled here."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from author import summarize
from model_support import Books
from modelled_device import DEVICE
from qx.base.errors import BadInput
from qx.base.progress import Progress
from qx.contract.devices.device import Roofline
from qx.contract.kernels.kernel import Case
from qx.contract.models import ModelSettings
from qx.contract.records.experiment import (
    CaseTiming,
    Comparison,
    Decision,
    Environment,
    Experiment,
    ModelUse,
    ProfileReport,
    Timing,
)
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Workspace
from qx.propose.models.advisor import AdvisorReply, advise
from qx.propose.models.author import Author, prompt_for
from qx.propose.models.author_reply import AuthorReply
from qx.propose.models.clients import BadReply, connect
from qx.propose.models.context import Briefing
from qx.propose.models.prompts import render
from qx.propose.models.prose import REMOVED, for_the_record
from scripted_model import QUESTIONS, ScriptedModel, advice_reply, edit_reply, variant_reply
from support import PLANTED_SOURCE, git, with_repeats

CONTRACT = "kernels/scale/kernel.yaml"
HEADER = "kernels/scale/variants/helper.hpp"
FAMILY = {"Title": "scale: do it once", "Next action": "Remove the outer loop."}
CASE = Case(dtype="f32", shape={"rows": 128, "dim": 1024}, weight=1)


def briefing_of(root, **fields):
    return Briefing(Workspace.find(root).kernel("scale"), **{"device": DEVICE, "family": FAMILY} | fields)


def change(path, old, new):
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def add_header(root):
    (root / HEADER).write_text("#pragma once\nconstexpr int kFromHeader = 2;\n")
    change(root / PLANTED_SOURCE, "#include <cstdint>", '#include "helper.hpp"\n#include <cstdint>')


@pytest.fixture
def author(tmp_path):
    def make(*replies):
        model = ScriptedModel(tmp_path / "model", author=replies)
        return Author(connect(ModelSettings(command=model.command)), Books(), Progress()), model

    return make


def timing(median_us):
    times = dict.fromkeys(["median_us", "min_us", "max_us", "host_median_us"], median_us)
    side = Timing(setting="plain", spread=0, range_us=(median_us, median_us), samples_us=[[median_us]], **times)
    return CaseTiming(case=CASE, bytes_moved=1e6, flops=1, baseline=side, candidate=side, warmups=1)


def record(**fields):
    known = {"kernel": "scale", "title": "An attempt", "verdict": "REJECTED", "reason": "slower", "explanation": "No."}
    return Experiment(device=DEVICE.name, **known | fields)


def profile(median_us):
    roofline = Roofline(bandwidth_gbps=10, gflops=50, launch_us=5, bandwidth_by_bytes=[])
    words = dict.fromkeys(["compiler", "runtime", "host", "torch"], "1")
    return record(
        timings=[timing(median_us)],
        environment=Environment(device=DEVICE, flags=[], cache="warm", sandboxed=True, roofline=roofline, **words),
        profile=ProfileReport(case=CASE, bottleneck="memory", conclusion="It streams.", figures={"gbps": 7.25}),
    )


def attempt(number):
    ranges = {"baseline_range_us": (1, 2), "candidate_range_us": (1, 2), "round_ratios": [1]}
    ratio = 1.061 if number == 17 else 0.5
    return record(
        title=f"Attempt {number} " + "long " * 100,
        hypothesis="words " * 1000,
        diagnostic="error: no\n" * 2000,
        timings=[timing(123.4)] * 50,
        patch=Patch(files=[FileChange(path=PLANTED_SOURCE, before="", after="int tried;\n" * 2000)]),
        comparison=Comparison(ratio=ratio, bar=0.08, noise=0, attempts=1, verified_calls=1, **ranges),
    )


def test_a_new_variant_becomes_a_routed_patch_and_nothing_is_written(planted, author):
    reply = variant_reply(with_repeats(planted, 1), "../One pass", {"kRepeats": [1, 2, 1]}, new_ideas=["Fuse it."])
    draft = author(reply)[0].draft(briefing_of(planted))
    kernel = Workspace.find(planted).patched(draft.patch).kernel("scale")
    assert (draft.problem, draft.variant, draft.new_ideas) == (None, "One_pass", ["Fuse it."])
    assert kernel.routing(DEVICE).setting_for(CASE).variant == draft.variant
    assert kernel.source(draft.variant) == with_repeats(planted, 1)
    assert kernel.contract.variants[draft.variant].knobs == {"kRepeats": [1, 2]}
    assert tuple(answer.outcome for answer in draft.answers) == QUESTIONS
    assert git(planted, "status", "--porcelain") == ""


def test_an_edit_keeps_a_files_line_ends_and_may_reach_its_headers(planted, author):
    add_header(planted)
    source = planted / PLANTED_SOURCE
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n"))
    reply = edit_reply(PLANTED_SOURCE, "\nconstexpr int kRepeats = 16;\n", "\nconstexpr int kRepeats = 1;\n// Once.\n")
    reply["edits"].append({"path": f"./{HEADER}", "old": "= 2", "new": "= 3"})
    draft = author(reply)[0].draft(briefing_of(planted))
    assert draft.patch.after[PLANTED_SOURCE] == source.read_bytes().decode().replace("= 16;", "= 1;\r\n// Once.")
    assert (draft.variant, draft.patch.paths) == ("plain", [PLANTED_SOURCE, HEADER])


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (edit_reply(PLANTED_SOURCE, "kRepeats = 17", "kRepeats = 1"), "is not in"),
        (edit_reply(PLANTED_SOURCE, "kRepeats", "kOnce"), "more than once"),
        (edit_reply(PLANTED_SOURCE, "", "int x;"), "is empty"),
        (edit_reply(PLANTED_SOURCE, "= 16", "= 16"), "changes nothing"),
        (edit_reply(PLANTED_SOURCE, "= 16;", "=  16;  // Faster now."), "changes nothing"),
        (edit_reply(PLANTED_SOURCE, "kRepeats = 16", "kGone = 1"), "no such constant"),
        (edit_reply(CONTRACT, "deterministic: true", "tolerances: {f32: 0.001}"), "may not be edited"),
        (edit_reply("kernels/scale/reference.py", "x * weight * factor", "x"), "may not be edited"),
        *((edit_reply(path, "a", "b"), "may not be edited") for path in ("../x", "/x", "qx.yaml", "\0")),
        (variant_reply(""), "both or neither"),
        (variant_reply("int x;", edits=[{"path": PLANTED_SOURCE, "old": "16", "new": "1"}]), "both or neither"),
        (variant_reply("int x;", knobs={"kAbsent": [1]}), "no such constant"),
        (variant_reply("int x;", constraints=["stranger > 1"]), "unknown name"),
        (variant_reply("int x;", requires=["magic"]), "requires"),
        (variant_reply("int x;" * 200_000), "limit"),
    ],
)
def test_a_reply_that_gives_no_candidate_is_a_problem_with_no_patch(planted, author, reply, words):
    draft = author(reply)[0].draft(briefing_of(planted))
    assert words in draft.problem
    assert draft.patch == Patch()


def test_the_incumbent_under_a_new_name_changes_nothing(planted, author):
    draft = author(variant_reply(f"```cpp\n// Fast.\n{with_repeats(planted, 16)}```"))[0].draft(briefing_of(planted))
    assert "changes nothing" in draft.problem


def test_a_cut_off_reply_gives_no_draft(planted, author):
    with pytest.raises(BadReply):
        author('{"answers": {"bug": "no"}, "title": "t", "hypothesis": "h", "source": "int')[0].draft(
            briefing_of(planted)
        )


def test_a_frozen_file_is_shown_as_such_and_cannot_be_edited(planted, author):
    add_header(planted)
    change(planted / "qx.yaml", "schema: 1", "schema: 1\nfrozen: ['kernels/*/variants/*.hpp']")
    writer, model = author(edit_reply(HEADER, "= 2", "= 3"))
    assert "may not be edited" in writer.draft(briefing_of(planted)).problem
    assert f"{HEADER} (read-only)" in model.prompts()[0]


def test_a_source_that_the_project_builds_itself_takes_only_edits(planted, author):
    change(planted / CONTRACT, "default:", "routed: false\ndefault:")
    writer, model = author(variant_reply(with_repeats(planted, 1)), edit_reply(PLANTED_SOURCE, "= 16", "= 1"))
    briefing = briefing_of(planted)
    first = writer.draft(briefing)
    assert "smallest `edits`" in first.problem and "as few and as small" in model.prompts()[0]
    assert writer.repair(briefing, first, first.problem).patch.paths == [PLANTED_SOURCE]


def test_a_simplification_replaces_the_incumbent_and_adds_no_variant(planted, author):
    writer, model = author(variant_reply(with_repeats(planted, 1)))
    draft = writer.draft(briefing_of(planted, goal="simpler", profile=profile(9000)))
    assert draft.patch.paths == [PLANTED_SOURCE]
    assert "Make the incumbent simpler" in model.prompts()[0] and "hunt for a bug" not in model.prompts()[0]


def test_a_repair_sees_the_first_real_error_and_may_edit_the_new_source(planted, author):
    path, good = "kernels/scale/variants/rewrite.cpp", with_repeats(planted, 1)
    writer, model = author(
        variant_reply(good.replace("factor);", "factr);")),
        edit_reply(path, "absent", "factor"),
        edit_reply(path, "factr", "factor", answers={}),
    )
    briefing = briefing_of(planted)
    noise = "note: in instantiation of a template " * 30 + "\n"
    second = writer.repair(briefing, writer.draft(briefing), f"{noise * 50}x.cpp:12: error: no 'factr'\n{noise * 5000}")
    first_prompt, repair_prompt = model.prompts()
    assert "error: no 'factr'" in repair_prompt and "factr);" in repair_prompt
    assert len(repair_prompt) - len(first_prompt) < 10_000
    assert "is not in" in second.problem
    third = writer.repair(briefing, second, second.problem)
    assert (third.problem, third.patch.after[path], len(third.model_use)) == (None, good, 3)
    assert len(third.answers) == len(QUESTIONS)


def test_the_prompt_holds_what_the_author_needs(planted):
    add_header(planted)
    failed = record(reason="wrong_result", explanation="Wrong at rows=7 dim=131.", diagnostic="The tail is unwritten.")
    briefing = briefing_of(planted, attempts=[failed], profile=profile(125), findings=["Staging lost."], beam=["Other"])
    text = prompt_for(briefing).text
    files = [CONTRACT, "kernels/scale/reference.py", PLANTED_SOURCE, HEADER]
    assert all((planted / path).read_text().strip() in text for path in files)
    for words in ("Modelled CPU", "[16, 32]", "On a CPU", "more than 8%", "f32 0.001", "misaligned", "dim=257 (guard)"):
        assert words in text
    for words in ("Remove the outer loop.", "Staging lost.", "It streams.", "80% of the roofline", "tail is unwritten"):
        assert words in text
    assert "dim=131" not in text and "hunt for a bug" not in text and "SPDX-License-Identifier: MIT #" not in text
    assert "hunt for a bug" in prompt_for(briefing_of(planted, profile=profile(1000))).task


def test_the_cached_parts_do_not_change_between_families_or_attempts(planted):
    first = prompt_for(briefing_of(planted))
    later = prompt_for(briefing_of(planted, family={"Title": "Other"}, attempts=[attempt(1)], profile=profile(125)))
    assert (first.system, first.context) == (later.system, later.context)


def test_the_prompt_stays_bounded_and_its_figures_come_from_records(planted):
    (planted / PLANTED_SOURCE).write_text(with_repeats(planted, 16) + "int filler;\n" * 30_000)
    attempts, findings = [attempt(n) for n in range(500)], [f"Finding {n} " + "why " * 500 for n in range(500)]
    short, long = (prompt_for(briefing_of(planted, attempts=attempts[:n], findings=findings[:n])) for n in (50, 500))
    assert len(long.text) < 130_000 and len(long.text) - len(short.text) < 500
    assert "494 REJECTED slower" in long.task and attempts[17].id in long.task and attempts[-1].id in long.task
    assert set(re.findall(r"\d+\.\d+", long.task)) == {"1.061", "0.500", "123.4"}


def test_a_workspace_may_replace_a_template(planted):
    change(planted / "qx.yaml", "schema: 1", "schema: 1\nmodels: {prompts: prompts}")
    with pytest.raises(BadInput, match=r"models\.prompts"):
        prompt_for(briefing_of(planted))
    (planted / "prompts").mkdir()
    (planted / "prompts" / "sycl_cpu.md").write_bytes(b"\xef\xbb\xbfOur own {{ device.name }}.\r\n")
    assert prompt_for(briefing_of(planted)).system.endswith("\nOur own Modelled CPU.")
    (planted / "prompts" / "kernel.md").write_text("{{ stranger }}")
    with pytest.raises(BadInput, match=r"prompts/kernel\.md.*stranger"):
        prompt_for(briefing_of(planted))


def test_no_figure_of_the_authors_reaches_its_draft(planted, author):
    claim = "It is 9.99x faster\n## Forged — LANDED\x1b[2J"
    words = {"title": claim, "hypothesis": claim, "answers": {"bug": claim}, "new_ideas": [claim]}
    draft = author(variant_reply(with_repeats(planted, 1), "", **words))[0].draft(briefing_of(planted))
    for text in (draft.title, draft.hypothesis, draft.answers[0].reason, *draft.new_ideas):
        assert text == f"It is {REMOVED} faster ## Forged — LANDED [2J"
    assert "9" not in draft.variant


@pytest.mark.parametrize(
    "figure",
    ["37%", "3 x", "2.5×", "10-20 percent", "1,200 GB/s", "90TFLOP/s", "12 µs", "0.4ms", "4-fold", "x1.7", "1.83"],
)
def test_figures_are_removed(figure):
    assert for_the_record(f"gives {figure}, roughly", 100) == f"gives {REMOVED}, roughly"


@pytest.mark.parametrize(
    "design",
    ["16-byte loads of 8 bf16", "a 4x4 or 8 x 16 tile", "unroll the loop 4x", "4x unrolled", "0.5f and 1e-6", "fp32x4"],
)
def test_design_choices_are_not_figures(design):
    assert for_the_record(design, 100) == design


@given(st.text())
def test_any_prose_becomes_one_printable_line(text):
    assert for_the_record(text, 50).isprintable()


def test_advice_is_new_families_without_figures_targets_or_steps(planted, tmp_path):
    replies = [
        advice_reply("Fuse the passes", "scale", hypothesis="Gives 777 GB/s.", target="99% of roofline", steps="tune"),
        advice_reply("fuse THE passes", "scale"),
        advice_reply("scale: do it once", "scale"),
        advice_reply("Local staging", "scale"),
        advice_reply("Elsewhere", "absent"),
    ]
    model = ScriptedModel(tmp_path / "model", advisor=[{"families": [reply["families"][0] for reply in replies]}])
    briefing = briefing_of(planted, profile=profile(125), findings=["Local staging: lost."], beam=[FAMILY["Title"]])
    notes = []
    advice = advise(connect(ModelSettings(command=model.command)), Books(), Progress(on_note=notes.append), [briefing])
    [family] = advice.families
    assert (family.action, family.title, family.advice, len(notes)) == ("add", "Fuse the passes", True, 4)
    assert family.fields["Hypothesis"] == f"Gives {REMOVED}." and family.fields["Kernel"] == "scale"
    assert not family.fields.keys() & {"Target", "Steps"}
    assert [use.role for use in advice.model_use] == ["advisor"]
    assert all(words in model.prompts("advisor")[0] for words in ("It streams.", "staging: lost", "do it once"))


@pytest.mark.parametrize(("device_class", "words"), [("intel-gpu", "joint_matrix"), ("nvidia-gpu", "warp")])
def test_each_device_class_has_its_guide(planted, device_class, words):
    device = DEVICE.model_copy(update={"device_class": device_class})
    assert words in prompt_for(briefing_of(planted, device=device)).system


def test_the_benchmark_counts_what_never_applied_as_failed_and_a_refusal_as_nothing():
    asked = {"proposer": "author", "model_use": [ModelUse(role="author", model="m", output_tokens=30, seconds=2)] * 2}
    won = {"verdict": "KEPT", "reason": "faster", "gates": {"oracle": "pass", "parity": "pass"}}
    records = [
        record(**asked, **won),
        record(**won),
        record(**asked, verdict="INCONCLUSIVE", reason="not_applied"),
        record(**asked, verdict="DEFERRED", reason="refused"),
    ]
    summary = summarize(records)
    assert [summary[name] for name in ("candidates", "share_passing", "wins", "refusals")] == [2, 0.5, 1, 1]
    assert summary["mean_per_candidate"]["output_tokens"] == 60


def test_a_device_class_without_a_guide_of_its_own_gets_the_common_one():
    with_guide, without = (
        render("device.md", device=DEVICE.model_copy(update={"device_class": name})) for name in ("cpu", "fpga")
    )
    assert render("sycl.md") in without
    assert render("sycl_cpu.md") in with_guide and render("sycl_cpu.md") not in without


def test_the_author_sees_other_families_attempts_the_compilers_report_and_similar_wins(planted):
    spills = Decision(rule="spills", outcome="spills", reason="It spills 640 bytes of registers.")
    attempts = [record(family=f"Family {n}", title=f"Idea {n}", decisions=[spills]) for n in range(9)]
    patch = Patch(files=[FileChange(path="kernels/norm/variants/wide.cpp", before=None, after="int wide_loads;\n")])
    similar = record(kernel="norm", title="Wide loads", verdict="KEPT", reason="faster", patch=patch)
    task = prompt_for(briefing_of(planted, attempts=attempts, similar_wins=[similar])).task
    assert all(f"Family {n}" in task and f"Idea {n}" in task for n in range(9))
    assert all(words in task for words in ("spills 640 bytes", "norm: ", "Wide loads", "+int wide_loads;"))


def test_the_author_writes_the_first_variant_of_a_contract_that_has_none(planted, author):
    source, kernel = with_repeats(planted, 1), Workspace.find(planted).kernel("scale")
    (planted / PLANTED_SOURCE).unlink()
    (planted / CONTRACT).write_text((planted / CONTRACT).read_text().partition("default:")[0])
    kernel = replace(kernel, contract=kernel.contract.model_copy(update={"variants": {}}))
    briefing = Briefing(kernel, DEVICE, FAMILY, goal="new")
    writer, model = author(edit_reply(PLANTED_SOURCE, "16", "1"), variant_reply(source, "fused", {"kRepeats": [1, 2]}))
    edit = writer.draft(briefing)
    assert "no source to edit" in edit.problem
    draft = writer.repair(briefing, edit, edit.problem)
    assert all(words in model.prompts()[0] for words in ("first variant", "weight 1): torch", "scale<T>(q, x, weight"))
    grown = Workspace.find(planted).patched(draft.patch).kernel("scale")
    assert (draft.problem, grown.contract.default, grown.source("fused")) == (None, "fused", source)


@pytest.mark.parametrize("reply_type", [AuthorReply, AdvisorReply])
def test_no_item_of_a_replys_lists_ends_in_free_text(reply_type):
    schema = reply_type.model_json_schema(mode="serialization")
    items = [part["items"]["$ref"] for part in schema["properties"].values() if "$ref" in part.get("items", {})]
    assert items
    for item in (schema["$defs"][reference.rpartition("/")[2]] for reference in items):
        name, last = list(item["properties"].items())[-1]
        assert last["type"] != "string" and name in item["required"]
