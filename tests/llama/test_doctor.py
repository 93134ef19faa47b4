"""The doctor's diagnosis and its fix, measured on llama.cpp's own prefix cache."""

import json

from click.testing import CliRunner

from askonce.cli import main
from demo.serving import serving
from tests.doctor.programs import MANUAL, QUESTIONS
from tests.llama.apis import MODEL, connect

SYSTEM = "\n".join(MANUAL.splitlines()[:30])


def test_a_timestamp_is_named_and_its_fix_restores_the_cache(llama, tmp_path, monkeypatch):
    monkeypatch.setenv("ASKONCE_EMBEDDER", "off")

    def run(namespace, prompts):
        """The cached share of each prompt after the first, and the doctor's codes."""
        shares = []
        for system, question in prompts:
            usage = client.chat.completions.create(
                model=MODEL,
                messages=[{"role": "system", "content": system}, {"role": "user", "content": question}],
                max_tokens=1,
                extra_headers={"X-Askonce-Namespace": namespace},
            ).usage
            print(namespace, usage.prompt_tokens_details.cached_tokens, "of", usage.prompt_tokens)
            shares.append(usage.prompt_tokens_details.cached_tokens / usage.prompt_tokens)
        report = CliRunner().invoke(
            main, ["doctor", "--json", "--store", str(tmp_path / "store"), "--namespace", namespace]
        )
        return shares[1:], [finding["code"] for finding in json.loads(report.stdout)["findings"]]

    asked = [(f"Time: 1{n}:04:09", question) for n, question in enumerate(QUESTIONS[:3])]
    with serving(tmp_path, llama) as proxy, connect("chat", proxy) as client:
        shares, codes = run("broken", [(f"{now}\n{SYSTEM}", question) for now, question in asked])
        assert max(shares) < 0.05
        assert codes == ["timestamp"]
        shares, codes = run("fixed", [(SYSTEM, f"{question}\n{now}") for now, question in asked])
        assert min(shares) > 0.9
        assert codes == []
