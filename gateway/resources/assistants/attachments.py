"""What a run and its model are told of the files that are attached to a thread's messages."""

from collections.abc import Iterator, Sequence

from ..files import FILES
from ..objects import Repository
from ..vector_stores.private import StoredStoreFile
from ..vector_stores.vector_stores import STORE_FILES
from .private import RunJob, StoredMessage, StoredRun, StoredThread
from .progress import Progress
from .threads import THREADS
from .tools import store_ids

READING_TIMEOUT = 60
MAX_FAILURES_NAMED = 10


def describe_attachments(repo: Repository, message: StoredMessage) -> str:
    """For the prompt, since a model that does not know of a file does not search for it."""
    ids = [attachment["file_id"] for attachment in message.data["attachments"]]
    if not ids or message.data["run_id"]:
        return ""
    members = _members(repo, repo.get(THREADS, message.parent), ids)
    errors = {member.data["id"]: member.data["last_error"] for member in members}
    names = [
        f'"{file.data["filename"]}"' + (f" ({error['message']})" if (error := errors.get(file.id)) else "")
        for file in filter(None, (repo.find(FILES, each) for each in ids))
    ]
    return f"[Attached files: {', '.join(names)}]" if names else ""


async def check_attachments(job: RunJob, run: StoredRun) -> bool:
    """Whether the run may go on. A file that failed ends one run; later ones go on without it."""

    def unchecked(repo: Repository) -> list[StoredStoreFile] | None:
        thread = repo.get(THREADS, run.parent)
        return list(_members(repo, thread, ids)) if (ids := thread.private.get("unchecked_files")) else None

    def conclude(repo: Repository) -> bool:
        members = unchecked(repo) or []
        failures = [
            f"attachment {each.private['filename'][:100]!r} ({each.data['id']}) failed: {error['message']}"
            for each in members
            if each.data["status"] == "failed" and (error := each.data["last_error"])
        ]
        with Progress(repo, job.subject(repo)) as progress:
            if progress.run.private["stop"]:
                return False
            waiting = [each.data["id"] for each in members if each.data["status"] == "in_progress"]
            progress.thread.private["unchecked_files"] = waiting
            if failures:
                message = "; ".join(failures[:MAX_FAILURES_NAMED])
                progress.end("failed", {"code": "invalid_prompt", "message": message})
        return not failures

    def is_ready(repo: Repository) -> bool:
        """Only until the text has been read: the model can start while it is embedded."""
        reading = (each.data["status"] == "in_progress" and not each.blob for each in unchecked(repo) or ())
        return bool(job.subject(repo).private["stop"]) or not any(reading)

    if await job.read(unchecked) is None:
        return True
    await job.wait_for(lambda: job.read(is_ready), 0 if run.private["turns"] else READING_TIMEOUT)
    return await job.write(conclude)


def _members(repo: Repository, thread: StoredThread, file_ids: Sequence[str]) -> Iterator[StoredStoreFile]:
    for store_id in store_ids(thread.data["tool_resources"]):
        yield from filter(
            None, (repo.find(STORE_FILES, STORE_FILES.prefix + each, store_id) for each in file_ids)
        )
