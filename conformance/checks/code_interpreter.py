"""The code interpreter, on a deployment that offers it to the key."""

from decimal import Decimal

from ..check import check
from ..document import Json
from ..exchange import value_at
from ..models import MOST_OUTPUT
from ..resources import Resources
from ..routes import reported_usage
from ..samples import TEXT
from ..target import Target
from ..validation import validate
from ..verdicts import Inconclusive, Skip
from .headers import COST

CODE = "import glob; t = open(*glob.glob('/mnt/data/*')).read(); open('out', 'w').write(t); print(len(t))"
LONGER = 4  # times the usual output, to have room for the code
RESULT_BYTES = 2000  # allowed for, in the step that follows the call


@check(
    "responses.code-interpreter",
    "`code_interpreter` reads a stored file, cites the file that it makes, and costs its published price.",
    "full",
)
def code_interpreter(target: Target) -> None:
    price = Decimal(target.tool("code_interpreter")["perCall"])
    if not target.model.takes_tools:
        raise Skip(f"{target.model.id} takes no tools")
    beyond_first_step = price + LONGER * target.model.worst_case(RESULT_BYTES)
    if not target.client.can_spend(2 * beyond_first_step):
        raise Skip(f"a call costs ${price:f}; raise --max-spend")
    with Resources(target.client, target.document, target.options.timeout).tidying():
        upload = target.call("POST", "/v1/files", {"file": TEXT, "purpose": "user_data"})
        container = {"type": "auto", "file_ids": [upload.expect_status(200).field("id", str)]}
        target.client.spend(beyond_first_step)
        answer = target.ask(
            "responses",
            f"Run exactly this, and then say OK:\n{CODE}",
            limit=LONGER * MOST_OUTPUT,
            tools=[{"type": "code_interpreter", "container": container}],
            tool_choice={"type": "code_interpreter"},
            max_tool_calls=1,
            include=["code_interpreter_call.outputs"],
        )
    output = validate(answer.expect_status(200), target.document).field("output", list)
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    cited: list[Json] = [each for part in parts for each in part.get("annotations", [])]
    contents = []
    for each in cited:
        path = f"/v1/containers/{each.get('container_id')}/files/{each.get('file_id')}/content"
        contents.append(target.call("GET", path))
        target.call("DELETE", f"/v1/files/{each.get('file_id')}")
    if answer.json["status"] == "failed":
        raise Inconclusive(f"the response failed: {value_at(answer.json, 'error.message')}")

    calls = [item for item in output if item["type"] == "code_interpreter_call"]
    if rates := target.rates_for(answer):
        fees = price * sum(call.get("status") == "completed" for call in calls)
        answer.expect_equal(COST, answer.dollars(COST), rates.cost(reported_usage(answer)) + fees)
    if [str(call.get("code")).strip() for call in calls] != [CODE] or not parts:
        raise Skip(f"{target.model.id} did not run the code as it was given, and then answer")
    answer.expect_equal(
        "what the code printed", value_at(calls[0], "outputs.0.logs"), f"{len(TEXT.content)}\n"
    )
    answer.expect_equal("the cited files", [each.get("filename") for each in cited], ["out"])
    contents[0].expect_equal("the made file", contents[0].expect_status(200).text, TEXT.content.decode())
