"""The manual: its links lead somewhere, its configs parse, and its examples run on the scripted upstream."""

import os
import re
import shlex
import shutil
import subprocess
import tomllib
from decimal import Decimal
from string import Template

import click
import pytest
import tomli_w

from support.checkout import CHECKOUT
from support.gateway import PRICE, Customer, config_for
from support.tuning import TuningProvider, example, jsonl
from tollway.gateway.config import PARTIAL, Config
from tollway.gateway.upstreams.providers.registry import PROVIDERS
from tollway.server.cli.main import main as cli

PAGES = {
    path.relative_to(CHECKOUT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
ADDRESS = "http://127.0.0.1:8400"

# These are parsed and not run. They start a server, or need another system or its files.
PARSED_COMMANDS = {"serve", "conformance", "store", "import", "keys import", "config check"}
PARSED_PAGES = {
    "docs/regenerating.md": "test_regenerating.py follows it",
    "docs/code-interpreter.md": "it needs bubblewrap",
    "docs/tools.md": "it needs a search service and an MCP server",
    "docs/own-dialect.md": "it needs the provider's own tools",
}
FILES = {"handbook.md": b"After a fire alarm, meet at the gate.", "examples.jsonl": jsonl(example())}


def blocks(page, *languages):
    return [(language, code) for language, code in BLOCK.findall(PAGES[page]) if language in languages]


def pages_with(*languages):
    return [page for page in PAGES if blocks(page, *languages)]


def calls(script):
    """Each call of `tollway` or `curl` in a shell script, with the variable that takes its output."""
    script = re.sub(r"\s+# .*", "", script).replace("\\\n", " ")
    call = r"""(?:export (\w+)="?\$\(|(?:^|&& |\$\(|-- |/bin/)(?:\w+=\S+ )*)((?:tollway|curl) (?:'[^']*'|"[^"]*"|[^\n)>|&])+)"""
    return re.findall(call, script, re.M)


def anchors(text):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", text), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(folder, link):
    name, _, anchor = link.partition("#")
    target = folder / name
    return not target.exists() or (anchor and anchor not in anchors(target.read_text(encoding="utf-8")))


def test_every_link_in_the_manual_leads_to_its_heading():
    links = [
        (page, (CHECKOUT / page).name + link if link.startswith("#") else link)
        for page, text in PAGES.items()
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", text))
    ]
    assert links
    assert [(page, link) for page, link in links if is_broken((CHECKOUT / page).parent, link)] == []


def test_every_page_that_the_code_names_is_there():
    folders = ("gateway", "server", "handlers", "console", "conformance", "codegen", "bench", "chart")
    files = [path for folder in folders for path in (CHECKOUT / folder).rglob("*")] + [*CHECKOUT.iterdir()]
    links = {
        link
        for path in files
        if path.suffix in (".py", ".html", ".toml", ".yaml", ".ini")
        for link in re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text(encoding="utf-8"))
    }
    assert links
    assert [link for link in links if is_broken(CHECKOUT, link)] == []


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if f"]({page}" not in PAGES["README.md"]] == ["README.md"]


def merged(earlier, later):
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: merged(earlier.get(key), value) for key, value in later.items()}


@pytest.mark.parametrize("page", pages_with("toml"))
def test_a_pages_configs_are_valid(page):
    """A block adds to those before it, and may name an upstream that it does not show."""
    document = {}
    for _, code in blocks(page, "toml"):
        document = merged(document, tomllib.loads(code, parse_float=Decimal))
        config = Config.model_validate(document, context=PARTIAL)
        assert {upstream.kind for upstream in config.upstreams.values()} <= {*PROVIDERS, "embedded"}


@pytest.mark.parametrize("page", pages_with("sh", "python"))
def test_a_pages_commands_and_programs_parse(page, monkeypatch):
    for kind in (click.Path, click.File):  # the files are the reader's
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: value)
    for _, code in blocks(page, "python"):
        compile(code, page, "exec")
    for _, script in blocks(page, "sh"):
        for _, line in calls(script):
            program, *words = shlex.split(Template(line).safe_substitute(URL=ADDRESS))
            command = cli
            while isinstance(command, click.Group) and program == "tollway":
                command = command.commands[words.pop(0)]
            if program == "tollway":
                command.make_context(line, words)


def is_run(line):
    if line.startswith("curl"):
        return ADDRESS in line
    return not any(line.startswith(f"tollway {name}") for name in PARSED_COMMANDS)


def steps(page):
    """What is run of a page, in order: a language, the variable that takes the output, and the code."""
    for language, code in blocks(page, "sh", "python"):
        if language == "python":
            yield language, "", code
        else:
            yield from ((language, variable, line) for variable, line in calls(code) if is_run(line))


@pytest.fixture(scope="module")
def provider():
    server = TuningProvider()
    yield server
    server.stop()


@pytest.fixture
def reader(deploy, provider, page, tmp_path, monkeypatch):
    """A customer of a gateway with the models, the team and the files that the examples name."""
    provider.reset()
    config = config_for(provider)
    chat = config["models"]["m"]
    embedding = {"task": "embedding", "routes": chat["routes"], "price": {"input": "0.01"}}
    config["models"] = {
        "smollm2-360m": chat,
        "smollm2": chat | {"fine_tuning": "provider", "price": PRICE | {"training": "1"}},
        "all-minilm-l6-v2": embedding,
        "rerank": embedding | {"task": "rerank"},
        "painter": embedding | {"task": "image", "price": {"per_image": "0.04"}},
    }
    deployment = deploy(config)
    config["server"] = {"public_url": deployment.url}  # so that `connect` asks no other address
    monkeypatch.chdir(tmp_path)
    for name, content in (FILES | {"tollway.toml": tomli_w.dumps(config).encode()}).items():
        (tmp_path / name).write_bytes(content)
    deployment.run("teams", "create", "default", "--credit", "10")
    team = "default" if "teams create acme" in PAGES[page] else "acme"
    if team == "acme":
        deployment.run("teams", "create", team, "--credit", "10")
    customer = Customer(deployment, team, deployment.run("keys", "create", "--team", team).strip())
    monkeypatch.setenv("TOLLWAY_API_KEY", customer.key)
    return customer


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the SDK's, on Assistants and fine-tuning
@pytest.mark.parametrize("page", [page for page in PAGES if page not in PARSED_PAGES and any(steps(page))])
def test_a_pages_examples_run(page, reader, monkeypatch, capsys):
    names = {"client": reader.openai}
    for language, variable, code in steps(page):
        code = code.replace(ADDRESS, reader.url)
        if language == "python":
            exec(code, names)
            assert "print(" not in code or capsys.readouterr().out.strip(), code
            continue
        if "inf_0123" in code:  # the example's id stands for a real request's
            answer = reader.http.post(
                "/v1/responses", json={"model": "smollm2-360m", "input": "Hello"}, headers=of_acme(reader)
            )
            code = code.replace("inf_0123", answer.headers["inference-id"])
        program, *words = [Template(word).safe_substitute(os.environ) for word in shlex.split(code)]
        if program == "tollway":
            output = reader.deployment.run(*words)
        else:
            done = subprocess.run(
                ["curl", "--fail-with-body", "--noproxy", "*", *words], capture_output=True, text=True
            )
            assert done.returncode == 0, code + done.stdout + done.stderr
            output = done.stdout
        if variable:
            monkeypatch.setenv(variable, output.strip())


def of_acme(reader):
    return {"authorization": "Bearer " + reader.deployment.run("keys", "create", "--team", "acme").strip()}
