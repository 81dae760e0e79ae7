# SPDX-License-Identifier: MIT
"""`qx mcp` with the official client."""

import asyncio
import os
import sys
import time

import pytest
from mcp import Client, StdioServerParameters

from qx.cli.mcp_server import Tools, make_server
from qx.device.session import DeviceSession
from qx.record.store import Store
from support import PLANTED_SOURCE, qx, with_repeats

BACKLOG = "# Backlog\n\n## Beam\n\n### 1. Do it once\n- Kernel: scale\n- Next action: Remove the outer loop.\n"
FINDINGS = "# Findings\n\n## Rejected\n\n- **Local staging.** It lost.\n"


def converse(server, *calls):
    async def talk():
        async with Client(server) as client:
            tools = [tool.name for tool in (await client.list_tools()).tools]
            return tools, [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(talk())


def test_a_client_on_stdio_lists_the_tools_and_judges_a_candidate(planted):
    (planted / "perf").mkdir()
    (planted / "perf" / "findings.md").write_text(FINDINGS)
    (planted / "perf" / "backlog.md").write_text(BACKLOG)
    before = (planted / PLANTED_SOURCE).read_text()
    command = ["-m", "qx", "-C", str(planted), "mcp", "--device", "cpu"]
    tools, (beam, findings, unknown, judged) = converse(
        StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ)),
        ("beam", {}),
        ("findings", {}),
        ("gate", {"kernel": "scal"}),
        ("try", {"kernel": "scale", "source": with_repeats(planted, 1), "hypothesis": "Surely 99x faster."}),
    )
    assert tools == ["beam", "findings", "profile", "gate", "try"]
    assert beam.structured_content["families"][0]["title"] == "Do it once"
    assert "It lost." in findings.structured_content["rejections"][0]["text"]
    assert unknown.is_error and "Use one of: scale" in unknown.content[0].text
    verdict = judged.structured_content
    assert (verdict["verdict"], verdict["gates"]["oracle"], verdict["gates"]["parity"]) == ("CANDIDATE", "pass", "pass")
    assert verdict["speedup"] > 1.08 and (planted / verdict["record"]).is_file()
    [recorded] = Store(planted).experiments()
    assert recorded.id == verdict["id"] and "99x" not in recorded.hypothesis
    assert [path.read_text() for path in (planted / "kernels/scale/variants").iterdir()] == [before]


def test_gate_and_profile(planted):
    _, (forbidden, passed, profiled) = converse(
        make_server(planted, "cpu"),
        ("gate", {"kernel": "scale", "patch": "--- /dev/null\n+++ b/../x\n@@ -0,0 +1 @@\n+x\n"}),
        ("gate", {"kernel": "scale"}),
        ("profile", {"kernel": "scale"}),
    )
    assert (forbidden.structured_content["passed"], forbidden.structured_content["reason"]) == (False, "forbidden")
    assert passed.structured_content["passed"]
    assert profiled.structured_content["profile"]["bottleneck"]
    assert [record.reason for record in Store(planted).experiments()] == ["profile"]


@pytest.mark.parametrize("tool", ["gate", "try"])
def test_an_agents_code_does_not_run_without_a_sandbox(planted, monkeypatch, tool):
    monkeypatch.setattr(DeviceSession, "sandboxed", False)
    _, [refused] = converse(make_server(planted, "cpu"), (tool, {"kernel": "scale", "source": "int x;"}))
    assert refused.is_error and "allow_unsandboxed" in refused.content[0].text
    assert Store(planted).experiments() == []


def test_a_candidate_is_one_source_or_one_patch(planted):
    calls = [{}, {"source": "int x;", "patch": "-"}, {"patch": "no diff"}]
    _, results = converse(make_server(planted, "cpu"), *(("try", {"kernel": "scale"} | call) for call in calls))
    for result, words in zip(results, ["no candidate", "Give one", "patch"], strict=True):
        assert result.is_error and words in result.content[0].text


def test_outside_a_workspace_the_server_does_not_start(tmp_path):
    assert "qx init" in qx(tmp_path, "mcp", status=2, input="").stderr


def test_a_queued_call_reports_its_wait_and_runs_once_the_first_is_cancelled(planted, monkeypatch):
    def work(self, name, progress):
        while name == "endless":
            progress.stage("measuring")
            time.sleep(0.01)
        return {"kernel": name}

    async def talk():
        beats, waits = asyncio.Queue(), asyncio.Queue()
        async with Client(make_server(planted, "cpu")) as client:
            endless = asyncio.create_task(
                client.call_tool("profile", {"kernel": "endless"}, progress_callback=lambda *beat: beats.put(beat))
            )
            assert (await beats.get())[-1] == "measuring"
            queued = asyncio.create_task(
                client.call_tool("profile", {"kernel": "scale"}, progress_callback=lambda *beat: waits.put(beat))
            )
            assert "earlier call" in (await waits.get())[-1]
            endless.cancel()
            return await queued

    monkeypatch.setattr(Tools, "_profile", work)
    monkeypatch.setattr("qx.cli.mcp_server.HEARTBEAT_S", 0.3)
    assert asyncio.run(asyncio.wait_for(talk(), 30)).structured_content == {"kernel": "scale"}


@pytest.mark.parametrize("unsandboxed", [False, True])
def test_no_tool_that_runs_code_is_marked_read_only(planted, unsandboxed):
    (planted / "qx.yaml").write_text(f"targets: [cpu]\nallow_unsandboxed: {str(unsandboxed).lower()}\n")
    hints = {tool.name: tool.annotations for tool in asyncio.run(make_server(planted, "cpu").list_tools())}
    assert [name for name, hint in hints.items() if hint.read_only_hint] == ["beam", "findings"]
    assert {(hints[name].destructive_hint, hints[name].open_world_hint) for name in ("profile", "gate", "try")} == {
        (unsandboxed, unsandboxed)
    }
