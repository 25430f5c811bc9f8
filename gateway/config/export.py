"""`[export]`: whose prompts and answers go into traces, and Langfuse."""

from typing import Annotated

from pydantic import Field

from .values import Section, Url, Variable


class LangfuseConfig(Section):
    """`[export.langfuse]`: the project that traces are sent to."""

    url: Url  # its address, such as https://cloud.langfuse.com
    public_key_env: Variable = "LANGFUSE_PUBLIC_KEY"  # the variable that holds its public key
    secret_key_env: Variable = "LANGFUSE_SECRET_KEY"  # and its secret key


class ExportConfig(Section):
    content: list[str] = []  # the teams whose prompts and answers go into their traces; "*" is every team
    # the most that is kept of one call to a model or a tool
    max_content_bytes: Annotated[int, Field(ge=2**13, le=2**20, strict=True)] = 2**18
    langfuse: LangfuseConfig | None = None  # a project there, to send traces to
