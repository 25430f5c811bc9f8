"""A run's searches: each is a step of the tool loop, recorded with its charge."""

from collections.abc import Mapping
from functools import partial

from ....generated.models import AssistantSearchOptions, Run, RunSearch, ThreadCitation
from ...conversation import ToolCall
from ...dialects.passages import NOT_SHOWN, Passage, SearchCall, show
from ...generation.tools.citations import markers_in
from ...generation.tools.loop import ToolLoop
from ...generation.tools.toolset import NotRun
from ...models.catalog import Model
from ..objects import Repository
from ..vector_stores.tool import FileSearch
from ..vector_stores.vector_stores import live_store
from .private import RunJob, StoredRun, labels_of
from .progress import Progress, calls_of
from .threads import THREADS
from .tools import SEARCH, store_ids

DEFAULT_RESULTS = 20
INDEXING_TIMEOUT = 60


async def open_toolset(job: RunJob, run: StoredRun, model: Model) -> FileSearch | None:
    if (options := options_of(run.data)) is None:
        return None
    thread = await job.read(lambda repo: repo.get(THREADS, run.parent))
    return FileSearch(
        job,
        model,
        SEARCH,
        [*run.private["stores"], *store_ids(thread.data["tool_resources"])],
        int(options.get("max_num_results") or DEFAULT_RESULTS),
        (options.get("ranking_options") or {"score_threshold": 0})["score_threshold"],
        searches=thread.private["searches"],
        passage_tokens=run.private["passage_tokens"],
    )


def options_of(run: Run) -> AssistantSearchOptions | None:
    """None if the run cannot search."""
    return next(
        (tool.get("file_search") or {} for tool in run["tools"] if tool["type"] == "file_search"), None
    )


def citations(text: str, sources: Mapping[str, str]) -> list[ThreadCitation]:
    return [
        {
            "type": "file_citation",
            "text": marker[0],
            "start_index": marker.start(),
            "end_index": marker.end(),
            "file_citation": {"file_id": file_id},
        }
        for marker, file_id in markers_in(text, sources)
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


async def run_call(
    job: RunJob, run: StoredRun, loop: ToolLoop, call: ToolCall, index: int, earlier: int
) -> None:
    """`index` is the call's place in its step, in which the gateway has run so many `earlier` ones."""
    tools = next(each for each in loop.toolsets if isinstance(each, FileSearch))

    def record(found: RunSearch, outcome: int | str, repo: Repository) -> None:
        with Progress(repo, job.subject(repo)) as progress:
            progress.thread.private["searches"] = tools.searches
            progress.run.private["passage_tokens"] = tools.passage_tokens
            progress.run.private["sources"] |= {label: each.file_id for label, each in tools.sources.items()}
            _record(progress, index, found, outcome)

    def is_ready(repo: Repository) -> bool:
        """A file that was attached just now should be found."""
        statuses = (live_store(repo, each).data["status"] for each in tools.stores)
        return bool(job.subject(repo).private["stop"]) or "in_progress" not in statuses

    try:
        call = loop.accept(call, earlier)
        if not tools.stores:
            raise NotRun("There are no files to search.")
    except NotRun as reason:
        return await job.write(partial(record, {"results": []}, str(reason)))
    await job.wait_for(partial(job.read, is_ready), INDEXING_TIMEOUT, *tools.stores)
    if (await job.read(job.subject)).private["stop"]:
        return None
    async with job.charging("searchVectorStore") as scope:
        scope.ticket.note_labels(labels_of(run))
        most = run.data["max_prompt_tokens"]
        search, _ = await loop.run(scope, call, most and most // 2 - tools.passage_tokens)
        assert isinstance(search, SearchCall)
        ranking = (options_of(run.data) or {}).get("ranking_options")
        found: RunSearch = {
            "inference_id": scope.ticket.id,
            "ranking_options": {
                "ranker": (ranking.get("ranker") if ranking else None) or "auto",
                "score_threshold": tools.threshold,
            },
            "results": [
                {
                    "file_id": passage.file_id,
                    "file_name": passage.filename,
                    "score": passage.score,
                    "content": [{"type": "text", "text": passage.text}],
                }
                for passage in search.passages or ()
            ],
        }
        return await job.commit(scope.ticket, partial(record, found, tools.searches - 1))


def _record(progress: Progress, index: int, found: RunSearch, outcome: int | str) -> None:
    step = progress.waiting_step()
    calls = calls_of(step.data)
    calls[index] = {"id": calls[index]["id"], "type": "file_search", "file_search": found}
    step.private["calls"][index]["outcome"] = outcome
    progress.await_results(step)
