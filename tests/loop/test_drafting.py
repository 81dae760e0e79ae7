# SPDX-License-Identifier: MIT
"""Drafts from a scripted model. Their edits do not apply, so none reaches a device."""

import pickle
import time

import pytest

from beam.beams import Played, actions, family, kind, write_backlog
from qx.base.progress import Progress
from qx.beam.escalation import advice_move
from qx.contract.workspace import Workspace
from qx.experiment.jobs import TryJob
from qx.loop.drafting import Drafter
from qx.loop.spending import Spending
from qx.propose.models.clients import connect
from qx.record.recorder import open_recorder
from scripted_model import ScriptedModel, advice_reply, edit_reply, misbehave, priced
from support import PLANTED_SOURCE, with_repeats

STRAY_EDIT = priced(edit_reply(PLANTED_SOURCE, "no such text", "other"), 0.5)


@pytest.fixture
def start(planted, tmp_path):
    write_backlog(planted, *(family(title) for title in "ABCD"))
    beam = Played(planted, no_author=None)
    beam.play(None)

    def with_script(max_repairs=0, **replies):
        model = ScriptedModel(tmp_path / "model", **replies)
        model.turn_on(planted, max_repairs=max_repairs)
        client = connect(Workspace.find(planted).settings.models)
        return beam, model, Drafter(client, Spending(recorder, 10, False), None, Progress())

    with open_recorder(Workspace.find(planted), Progress(), apply=False) as recorder:
        yield with_script


def until_asked(model):
    deadline = time.monotonic() + 60
    while not model.prompts() and time.monotonic() < deadline:
        time.sleep(0.02)


def test_repairs_are_bounded_and_an_edit_that_does_not_apply_is_never_timed(start):
    beam, model, drafter = start(max_repairs=2, author=[STRAY_EDIT])
    move = drafter.write(beam.next, beam.state)
    assert (kind(move), move.note.verdict, move.note.reason) == ("note", "INCONCLUSIVE", "not_applied")
    assert len(model.prompts()) == len(move.proposal.model_use) == 3
    assert pickle.loads(pickle.dumps(TryJob(move.proposal, earlier_searches=beam.records))).proposal == move.proposal


def test_a_malformed_reply_is_deferred(start):
    beam, _, drafter = start(author=["no JSON"])
    move = drafter.write(beam.next, beam.state)
    assert (move.note.verdict, move.note.reason) == ("DEFERRED", "bad_reply")


def test_a_draft_thought_out_ahead_is_not_asked_for_again(start):
    beam, model, drafter = start(author=[STRAY_EDIT])
    drafter.draft_ahead([beam.next], beam.state)
    until_asked(model)
    assert drafter.write(beam.next, beam.state).note.reason == "not_applied"
    assert len(model.prompts()) == 1


def test_a_draft_is_called_off_and_redone_when_its_files_change(start, planted):
    beam, model, drafter = start(author=[misbehave(STRAY_EDIT, sleep_s=600), STRAY_EDIT])
    drafter.draft_ahead([beam.next], beam.state)
    until_asked(model)
    (planted / PLANTED_SOURCE).write_text(with_repeats(planted, 7))
    assert drafter.write(beam.next, beam.state).note.reason == "not_applied"
    assert ["kRepeats = 7" in prompt for prompt in model.prompts()] == [False, True]


def test_advice_beyond_five_families_is_parked(start):
    families = [advice_reply(title, "scale")["families"][0] for title in ("Fuse", "Tile")]
    beam, _, drafter = start(advisor=[{"families": families}])
    move = drafter.advise(advice_move(beam.state), beam.state)
    assert actions(move.proposal) == [("add", "Fuse"), ("park", "scale: Tile")]
