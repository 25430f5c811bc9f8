"""Each counter against the usage that llama.cpp reports. With `-s`, prints docs/context-fitting.md's table."""

import shutil
import statistics
from dataclasses import dataclass
from importlib.resources import files

import pytest
from huggingface_hub import hf_hub_download

from support.conversations import LESSONS, TRIALS
from support.gateway import ThreadDeployment
from support.llama import SMALL_MODEL, small_engine

pytestmark = pytest.mark.model
COUNTERS = ("engine", "template", "estimate")


@dataclass
class Result:
    topic: str
    counted: int
    exact: bool
    reported: int


def config(engine, tokenizer):
    def model(kind, **keys):
        return {"routes": [{"upstream": kind}], "context_window": 1024, **keys}

    return {
        "upstreams": {
            kind: {"kind": kind, "base_url": engine.base_url, "api_key_env": "ENGINE_KEY"}
            for kind in ("llama.cpp", "openai-compatible")
        },
        "models": {
            "engine": model("llama.cpp"),
            "template": model("openai-compatible", tokenizer=str(tokenizer)),
            "estimate": model("openai-compatible"),
        },
    }


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Every conversation is counted before its route has seen it, and then sent."""
    folder = tmp_path_factory.mktemp("counting")
    shutil.copy(hf_hub_download(SMALL_MODEL, "tokenizer.json"), folder)
    template = files("tollway.gateway.upstreams.embedded") / "smollm2.jinja"
    (folder / "chat_template.jinja").write_bytes(template.read_bytes())
    conversations = [("lesson", body) for body in LESSONS]
    conversations += [(topic, body) for topic, bodies in TRIALS.items() for body in bodies]
    results = {counter: [] for counter in COUNTERS}

    with small_engine(folder) as engine, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENGINE_KEY", engine.api_key)
        deployment = ThreadDeployment(config(engine, folder), tmp_path_factory.mktemp("data"))
        try:
            http = deployment.customer().http
            for topic, conversation in conversations:
                for counter in COUNTERS:
                    body = {**conversation, "model": counter}
                    count = http.post("/v1/messages/count_tokens", json=body).raise_for_status().json()
                    answer = http.post("/v1/messages", json={**body, "max_tokens": 1}).raise_for_status()
                    reported = prompt_usage(answer.json()["usage"])
                    results[counter].append(Result(topic, count["input_tokens"], count["exact"], reported))
        finally:
            deployment.stop()
    print_table(results)
    return results


def prompt_usage(usage):
    return sum(tokens or 0 for name, tokens in usage.items() if name.endswith("input_tokens"))


def trials(results):
    return [result for result in results if result.topic != "lesson"]


def print_table(results):
    rows = {}
    for counter, all_results in results.items():
        rows[f"{counter}, first {len(LESSONS)}"] = all_results[: len(LESSONS)]
        rows[f"{counter}, after that"] = trials(all_results)
    rows |= {f"estimate: {topic}": [r for r in results["estimate"] if r.topic == topic] for topic in TRIALS}
    print("\n\n| Counter | Prompts | Called exact | Equal | Too low | Least error | Median | Greatest |")
    print("|---" * 8 + "|")
    for name, row in rows.items():
        errors = [result.counted / result.reported - 1 for result in row]
        tallies = len(row), sum(r.exact for r in row), errors.count(0), sum(error < 0 for error in errors)
        spread = [f"{pick(errors):+.0%}" for pick in (min, statistics.median, max)]
        print("|", " | ".join(map(str, [name, *tallies, *spread])), "|")


@pytest.mark.parametrize("counter", COUNTERS)
def test_a_count_that_is_called_exact_equals_the_reported_usage(results, counter):
    assert [r for r in results[counter] if r.exact and r.counted != r.reported] == []


@pytest.mark.parametrize("counter", COUNTERS)
def test_no_count_is_too_low_once_the_route_has_learned(results, counter):
    assert len(trials(results[counter])) >= 40
    assert [r for r in trials(results[counter]) if r.counted < r.reported] == []


def test_the_engine_is_always_exact_the_template_mostly_and_the_estimate_never(results):
    exact = {counter: statistics.mean(r.exact for r in trials(results[counter])) for counter in COUNTERS}
    assert exact["engine"] == 1
    assert exact["template"] > 0.9
    assert exact["estimate"] == 0


def test_estimates_stay_near_enough_to_be_of_use(results):
    assert statistics.median(r.counted / r.reported for r in trials(results["estimate"])) < 1.35
