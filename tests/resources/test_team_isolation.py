"""Every operation on stored things, tried with another team's real ids."""

import re

import pytest

from support import batches, tuning
from support.documents import embed_topics
from support.gateway import PRICE, ThreadDeployment, config_for, eventually
from support.upstream import Call, Reply
from tollway.server.http.contract import read_json

TUNED = ("/v1/fine_tuning/jobs", "/v1/models")
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # the SDK, on fine-tuning
PARAMETER = re.compile(r"\{\w+\}")
OPERATIONS = {
    spec["operationId"]: (method, path, spec)
    for path, item in read_json("openapi.json")["paths"].items()
    for method, spec in item.items()
    # A container's file needs a sandbox, so responses/test_code_interpreter.py tries that one.
    if "Resources" in spec["tags"] and spec["operationId"] != "downloadContainerFile"
}
WITH_IDS = [name for name, (_, path, _) in OPERATIONS.items() if PARAMETER.search(path)]
LISTINGS = [
    path for name, (method, path, _) in OPERATIONS.items() if method == "get" and name not in WITH_IDS
]


class Team:
    """A customer with one of everything. `ids` holds each by the path that leads to it."""

    def __init__(self, deployment, provider):
        self.customer, self.provider = deployment.customer(), provider
        self.http = self.customer.http
        batch = batches.start(self.customer, [{}])
        note = self.customer.openai.files.create(file=("a.txt", b"Bins."), purpose="assistants")
        self.batch_file = batch.input_file_id
        self.ids = {"/v1/files": note.id, "/v1/batches": batch.id}

        self.ids["/v1/anthropic/files"] = note.id
        self.ids["/v1beta/files"] = note.id.removeprefix("file-")
        self.make("/v1/uploads", bytes=5, filename="a.txt", mime_type="text/plain", purpose="assistants")
        self.ids["/upload/v1beta/files"] = self.ids["/v1/uploads"]
        self.part = self.customer.openai.uploads.parts.create(self.ids["/v1/uploads"], data=b"Bins.").id
        self.make("/v1/messages/batches", requests=[{"custom_id": "a", "params": {}}])

        self.make("/v1/vector_stores")
        self.make("/v1/vector_stores/{}/files", file_id=note.id)
        self.make("/v1/vector_stores/{}/file_batches", file_ids=[note.id])

        tools = [{"type": "function", "function": {"name": "look"}}]
        assistant = self.make("/v1/assistants", model="m", tools=tools)
        self.make("/v1/threads")
        self.make("/v1/threads/{}/messages", role="user", content="Bins?")
        self.make("/v1/threads/{}/runs", assistant_id=assistant)
        self.await_first("/v1/threads/{}/runs/{}/steps")

        self.make("/v1/responses", model="m", input="Bins?", store=True)
        items = "/v1/conversations/{}/items"
        self.make("/v1/conversations", items=[{"role": "user", "content": "Bins?"}])
        self.await_first(items)

        self.examples = tuning.upload(self.customer, tuning.jsonl(tuning.example()))

    def id_in(self, collection):
        if collection in TUNED and collection not in self.ids:
            self.tune()  # only on demand, since it takes seconds
        assert collection in self.ids, f"Team makes nothing in {collection}, so its isolation is untested"
        return self.ids[collection]

    def tune(self):
        job = self.customer.openai.fine_tuning.jobs.create(**self.body("createFineTuningJob"))
        tuning.until(self.customer, job, lambda now: now.status == "running")
        for remote in self.provider.jobs:
            self.provider.finish(remote)
        self.ids |= zip(TUNED, (job.id, tuning.settled(self.customer, job).fine_tuned_model), strict=True)

    def make(self, path, **body):
        self.ids[path] = self.http.post(fill(path, self), json=body).raise_for_status().json()["id"]
        return self.ids[path]

    def await_first(self, path):
        self.ids[path] = eventually(lambda: self.http.get(fill(path, self)).json()["data"])[0]["id"]

    def body(self, operation):
        """A valid one, with this team's own ids."""
        file, assistant = self.ids["/v1/files"], self.ids["/v1/assistants"]
        return {
            "createBatch": {
                "input_file_id": self.batch_file,
                "endpoint": batches.CHAT,
                "completion_window": "24h",
            },
            "completeUpload": {"part_ids": [self.part]},
            "createVectorStore": {"file_ids": [file]},
            "searchVectorStore": {"query": "bins"},
            "createVectorStoreFile": {"file_id": file},
            "updateVectorStoreFile": {"attributes": {}},
            "createVectorStoreFileBatch": {"file_ids": [file]},
            "createFineTuningJob": {"model": "m", "training_file": self.examples},
            "createThreadMessage": {"role": "user", "content": "Bins?"},
            "createConversationItems": {"items": [{"role": "user", "content": "Bins?"}]},
            "createRun": {"assistant_id": assistant},
            "createThreadAndRun": {"assistant_id": assistant},
            "submitToolOutputs": {"tool_outputs": [{"tool_call_id": "c0", "output": "3"}]},
        }.get(operation, {})


def fill(path, *teams):
    """Takes the path's first id from the first team, and so on; the last team gives the rest."""
    collection, *rest = path.split("/{}")
    url = collection
    for position, following in enumerate(rest):
        url += f"/{teams[min(position, len(teams) - 1)].id_in(collection)}{following}"
        collection += f"/{{}}{following}"
    return url


def send(caller, operation, *owners, body=None):
    method, path, spec = OPERATIONS[operation]
    if operation == "addUploadPart":
        return caller.http.post(fill(PARAMETER.sub("{}", path), *owners), files={"data": b"Bins."})
    body = (body or caller.body(operation)) if "requestBody" in spec else None
    return caller.http.request(method, fill(PARAMETER.sub("{}", path), *owners), json=body)


def answer(seen):
    return embed_topics(seen) if "input" in seen.body else Reply("", calls=[Call("look", {})])


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    provider = tuning.TuningProvider()
    provider.default = answer
    config = config_for(provider, fine_tuning="provider", price=PRICE | {"training": "8"})
    config["models"]["e"] = {"task": "embedding", "routes": [{"upstream": "scripted"}]}
    deployment = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield deployment, provider
    deployment.stop()
    provider.stop()


@pytest.fixture(scope="module")
def stranger(place):
    return Team(*place)


@pytest.fixture
def owner(place):
    return Team(*place)


@pytest.mark.parametrize("operation", WITH_IDS)
def test_another_teams_id_in_a_path_is_not_found(owner, stranger, operation):
    depth = len(PARAMETER.findall(OPERATIONS[operation][1]))
    for own_ids in range(depth):  # also beneath a parent that is the stranger's own
        response = send(stranger, operation, *[stranger] * own_ids, owner)
        assert response.status_code == 404
        assert response.json()["error"]["code"] != "route_not_found"
    # The ids are real. A 400 says that the thing's state forbids the operation.
    assert send(owner, operation, owner).status_code in (200, 400)


@pytest.mark.parametrize(
    "operation",
    [
        "createBatch",
        "completeUpload",
        "createVectorStore",
        "createVectorStoreFile",
        "createVectorStoreFileBatch",
        "createThreadAndRun",
        "createFineTuningJob",
    ],
)
def test_another_teams_id_in_a_body_is_not_found(owner, stranger, operation):
    assert send(stranger, operation, stranger, body=owner.body(operation)).status_code == 404
    assert send(owner, operation, owner).status_code == 200


def test_another_teams_responses_and_items_cannot_be_continued(owner, stranger):
    response = owner.http.get(fill("/v1/responses/{}", owner)).json()
    listed = owner.http.get(fill("/v1/responses/{}/input_items", owner)).json()["first_id"]
    item_ids = [response["output"][0]["id"], listed, owner.id_in("/v1/conversations/{}/items")]
    references = [[{"type": "item_reference", "id": each}] for each in item_ids]
    previous = {"previous_response_id": response["id"]}
    for path, fields, status in [
        ("/v1/responses", previous, 400),  # as on OpenAI
        ("/v1/responses/compact", previous, 404),
        ("/v1/responses", {"conversation": owner.id_in("/v1/conversations")}, 404),
        *(("/v1/responses/input_tokens", {"input": items}, 404) for items in references),
        *(("/v1/conversations", {"items": items}, 404) for items in references),
    ]:
        body = {"model": "m", "input": "Bins?", **fields}
        assert stranger.http.post(path, json=body).status_code == status
        assert owner.http.post(path, json=body).status_code == 200


def test_a_listing_shows_only_the_teams_own(owner, stranger):
    for path in [*LISTINGS, "/v1/models"]:
        own, foreign = stranger.id_in(path), owner.id_in(path)
        page = stranger.http.get(path).json()
        listed = [each["id"] for each in page.get("data", ())]
        listed += [each["name"].removeprefix("files/") for each in page.get("files", ())]
        assert own in listed
        assert foreign not in listed
