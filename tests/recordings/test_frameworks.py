"""Agents of four frameworks under `askonce run`. `make test-frameworks` installs them, and runs this."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.recordings.shop import Agent

AGENTS, INSTALLED = Path(__file__).with_name("agents"), os.environ.get("TEST_FRAMEWORKS")

pytestmark = pytest.mark.skipif(not INSTALLED, reason="needs other packages; run make test-frameworks")


@pytest.mark.parametrize("program", ["with_pydantic_ai.py", "with_agents_sdk.py", "with_langgraph.py", "with_node.mjs"])
def test_an_agent_runs_again_for_free_and_is_told_where_it_diverged(provider, project, program):
    shutil.copytree(AGENTS, project, dirs_exist_ok=True)
    (project / "node_modules").symlink_to(Path(INSTALLED, "node_modules"))
    interpreter = "node" if program.endswith(".mjs") else f"{INSTALLED}/bin/python"

    def run(agent, reverse):
        world = {"day": agent.day, "customer": agent.customer, "order": agent.order, "policy": agent.policy}
        env = os.environ | {"WORLD": json.dumps(world | {"reverse": reverse})}
        command, before = [sys.executable, "-m", "askonce", "run", "--", interpreter, program], len(provider.requests)
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        *calls, said = done.stdout.splitlines()
        assert sorted(map(json.loads, calls), key=lambda call: call[0]) == list(map(list, agent.expected))
        assert said == f"Refunded {agent.order} on {agent.day}."
        return len(provider.requests) - before, done.stderr

    assert run(Agent(1), reverse=False)[0] == 4
    calls, summary = run(Agent(2), reverse=True)
    assert (calls, "replayed 4 of 4 calls" in summary) == (0, True), summary
    calls, summary = run(Agent(3, policy="Within a week."), reverse=True)
    assert (calls, "replayed 2 of 4 calls" in summary, "at step 3" in summary) == (2, True, True), summary
    assert "(recorded 'Within a month.', now 'Within a week.')" in summary
    sent = json.dumps(provider.requests[-2].json)
    assert sent.index("Within a week.") < sent.index("A kettle.")  # so the results did come in another order
