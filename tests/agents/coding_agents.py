"""The four real agents: how each is installed, given the output of `tollway connect`, and started."""

import json
import platform
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from isolation import SYSTEM_PATH, run_isolated

from support.installs import from_npm, node_of_at_least
from support.upstream import Call

LEAST_NODE = 20
PLATFORM = "linux-arm64" if platform.machine() == "aarch64" else "linux-x64"


@dataclass
class Agent:
    name: str
    package: str
    program: str  # under node_modules
    arguments: list[str]  # the prompt follows
    read: Callable[[str], Call]
    settings_file: str | None  # under the home folder; None where the settings are for a shell
    variables: dict[str, str]

    def run(self, customer, home, prompt, options=()):
        node = node_of_at_least(LEAST_NODE)
        program = from_npm(self.package, node=node) / self.program
        settings = customer.deployment.run("connect", self.name, "--url", customer.url)
        settings_file = home / (self.settings_file or "settings.sh")
        settings_file.parent.mkdir(exist_ok=True)
        settings_file.write_text(settings)

        command = [program, *options, *self.arguments, prompt]
        if not self.settings_file:
            command = ["sh", "-ec", '. "$HOME/settings.sh"; exec "$@"', "sh", *command]
        (home / "tmp").mkdir(exist_ok=True)
        variables = {
            "HOME": home,
            "TMPDIR": home / "tmp",
            "PATH": f"{node.parent}:{SYSTEM_PATH}",
            "TOLLWAY_API_KEY": customer.key,
        }
        return run_isolated(
            command,
            port=urlsplit(customer.url).port,
            cwd=home / "project",
            variables=variables | self.variables,
        )


def new_project(home):
    """Gemini CLI takes these two settings only from a file."""
    quiet = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    project = home / "project"
    (project / ".gemini").mkdir(parents=True)
    (project / ".gemini" / "settings.json").write_text(json.dumps(quiet))
    return project


CODEX = Agent(
    "codex",
    "@openai/codex@0.177.3",
    "@openai/codex/bin/codex.js",
    [
        "exec",
        "--skip-git-repo-check",
        "-c",
        "check_for_update_on_startup=false",
        "-c",
        "analytics.enabled=false",
    ],
    lambda path: Call("exec_command", {"cmd": f"cat {path}", "login": False}),
    ".codex/config.toml",
    {},
)
CLAUDE_CODE = Agent(
    "claude-code",
    "@anthropic-ai/claude-code@2.1.358",
    f"@anthropic-ai/claude-code-{PLATFORM}/claude",
    ["-p"],
    lambda path: Call("Read", {"file_path": path}),
    None,
    {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
)
OPENCODE = Agent(
    "opencode",
    "opencode-ai@1.19.5",
    f"opencode-{PLATFORM}/bin/opencode",
    ["run"],
    lambda path: Call("read", {"filePath": path}),
    "project/opencode.json",
    {
        f"OPENCODE_DISABLE_{part}": "1"
        for part in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    },
)
GEMINI_CLI = Agent(
    "gemini-cli",
    "@google/gemini-cli@0.72.0",
    "@google/gemini-cli/bundle/gemini.js",
    ["-p"],
    lambda path: Call("read_file", {"file_path": path}),
    None,
    {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
)
AGENTS = [CODEX, CLAUDE_CODE, OPENCODE, GEMINI_CLI]
