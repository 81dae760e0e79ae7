# SPDX-License-Identifier: MIT
import multiprocessing
import os
import signal
from types import SimpleNamespace

import pytest

from landing_support import recording
from model_support import ask
from qx.contract.models import ModelSettings
from qx.contract.records.experiment import ModelUse
from qx.loop.spending import Spending
from qx.propose.models.clients import OverBudget
from qx.propose.models.clients.client import Client
from qx.record.local import own_spending
from qx.record.store import Store


def call(root, send, new_run=False):
    """It may cost $4 of a cap of $10."""
    transport = SimpleNamespace(description="", billing="", cost_range=lambda request: (4, 4), send=send)
    with recording(root, new_run=new_run) as recorder:
        ask(Client(transport, ModelSettings()), Spending(recorder, 10, new_run))


def reply(request, usd, received, progress):
    received.text, received.use = '{"word": "yes"}', ModelUse(role="author", model="m", usd=0.5)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_call_under_way_at_a_kill_counts_with_the_most_that_it_could_cost(planted):
    call(planted, reply)
    for spent in (4.5, 8.5):
        process = multiprocessing.get_context("fork").Process(target=call, args=(planted, die))
        process.start()
        process.join()
        assert (process.exitcode, own_spending(Store(planted))) == (-signal.SIGKILL, spent)
    with pytest.raises(OverBudget):
        call(planted, reply)
    call(planted, reply, new_run=True)
    assert own_spending(Store(planted)) == 0.5
