"""A run's searches: each is a step of the tool loop, recorded with its charge."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from ....generated.models import AssistantSearchOptions, Run, RunSearch, ThreadCitation
from ...dialects.passages import MARKER, NOT_SHOWN, Passage, labelled, show
from ...generation.tools.loop import NotSearched, ToolLoop
from ...models.catalog import Model
from ..objects import Repository
from ..vector_stores.search import search
from ..vector_stores.vector_stores import live_store
from .private import RunJob, StoredRun, labels_of
from .progress import STEPS, Progress, calls_of, next_search
from .threads import THREADS
from .tools import SEARCH, store_ids

DEFAULT_RESULTS = 20
INDEXING_TIMEOUT = 60


def loop_of(run: StoredRun) -> ToolLoop:
    name, private = None if options_of(run.data) is None else SEARCH, run.private
    return ToolLoop(name, private["turns"], private["search_rounds"], private["passage_tokens"])


def options_of(run: Run) -> AssistantSearchOptions | None:
    """None if the run cannot search."""
    return next(
        (tool.get("file_search") or {} for tool in run["tools"] if tool["type"] == "file_search"), None
    )


def citations(text: str, sources: Mapping[str, str]) -> list[ThreadCitation]:
    """A marker that the model made up stays plain text."""
    return [
        {
            "type": "file_citation",
            "text": marker[0],
            "start_index": marker.start(),
            "end_index": marker.end(),
            "file_citation": {"file_id": sources[marker[1]]},
        }
        for marker in MARKER.finditer(text)
        if marker[1] in sources
    ]


def output(found: RunSearch, outcome: int | str, *, current: bool) -> str:
    """What the model reads. `outcome` is the search's number in the thread, or why there was none."""
    if isinstance(outcome, str):
        return outcome
    if found["results"] and not current:
        return NOT_SHOWN
    return show(
        outcome, (Passage(r["file_id"], r["file_name"], r["content"][0]["text"]) for r in found["results"])
    )


async def run_next_search(job: RunJob, run: StoredRun, model: Model) -> None:
    step_id = run.private["calls"]
    assert step_id
    step, thread = await job.read(
        lambda repo: (repo.get(STEPS, step_id, run.parent), repo.get(THREADS, run.parent))
    )
    index = next_search(step)
    assert index is not None
    stores = [*run.private["stores"], *store_ids(thread.data["tool_resources"])]
    earlier = sum(call["type"] == "file_search" for call in calls_of(step.data)[:index])
    try:
        query = loop_of(run).take_query(step.private["calls"][index]["arguments"], earlier)
        reason = "There are no files to search."
    except NotSearched as error:
        reason = str(error)
    else:
        if stores:
            if await _await_indexing(job, stores):
                await _search(job, run, model, stores, query, index)
            return

    def record(repo: Repository) -> None:
        with Progress(repo, job.subject(repo)) as progress:
            _record(progress, index, {"results": []}, reason)

    await job.write(record)


async def _await_indexing(job: RunJob, stores: Sequence[str]) -> bool:
    """A file that was attached just now should be found. False if the run is to stop."""
    give_up_at = time.monotonic() + INDEXING_TIMEOUT
    while not (await job.read(job.subject)).private["stop"]:
        statuses = await job.read(lambda repo: [live_store(repo, each).data["status"] for each in stores])
        if "in_progress" not in statuses or time.monotonic() > give_up_at:
            return True
        await asyncio.sleep(0.1)
    return False


async def _search(
    job: RunJob, run: StoredRun, model: Model, stores: Sequence[str], query: str, index: int
) -> None:
    options = options_of(run.data) or {}
    ranking = options.get("ranking_options") or {"score_threshold": 0}
    threshold, limit = ranking["score_threshold"], int(options.get("max_num_results") or DEFAULT_RESULTS)
    async with await job.ticket("searchVectorStore") as ticket:
        ticket.note_labels(labels_of(run))
        results = await search(job, ticket, stores, [query], limit=limit, threshold=threshold)
        loop = loop_of(run)
        passages = await loop.take_passages(results, model, run.data["max_prompt_tokens"])
        found: RunSearch = {
            "inference_id": ticket.id,
            "ranking_options": {"ranker": ranking.get("ranker") or "auto", "score_threshold": threshold},
            "results": [
                {
                    "file_id": passage.file_id,
                    "file_name": passage.filename,
                    "score": passage.score,
                    "content": [{"type": "text", "text": passage.text}],
                }
                for passage in passages
            ],
        }

        def record(repo: Repository) -> None:
            with Progress(repo, job.subject(repo)) as progress:
                number = progress.thread.private["searches"]
                progress.thread.private["searches"] += 1
                progress.run.private["passage_tokens"] = loop.passage_tokens
                for label, passage in labelled(number, passages).items():
                    progress.run.private["sources"][label] = passage.file_id
                _record(progress, index, found, number)

        await job.commit(ticket, record)


def _record(progress: Progress, index: int, found: RunSearch, outcome: int | str) -> None:
    step = progress.waiting_step()
    calls = calls_of(step.data)
    calls[index] = {"id": calls[index]["id"], "type": "file_search", "file_search": found}
    step.private["calls"][index]["outcome"] = outcome
    progress.await_results(step)
