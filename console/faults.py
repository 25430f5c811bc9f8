"""Why a form was refused, placed beside the field at fault."""

import re

from markupsafe import Markup

from ..gateway.errors import Refusal

_MARKS = Markup(' aria-invalid="true" aria-describedby="fault" autofocus')


def with_fault(fields: Markup, problem: Refusal) -> Markup:
    """A form's fields and its fault, which comes first if it names none of them.

    It takes the focus, so that it is in view. Values are escaped by now, so none can pass for a tag.
    """
    name = re.escape(problem.param or "")
    field = re.search(rf'<(?:input|select|textarea)(?![^>]*"hidden")(?=[^>]* name="{name}")', fields)
    end = "</fieldset>" if field and fields.startswith(' type="checkbox"', field.end()) else "</label>"
    label_end = fields.find(end, field.end()) if field else -1
    if field is None or label_end < 0:
        alert = Markup('<p class="alert fault" role="alert" tabindex="-1" autofocus>{}</p>')
        return alert.format(_sentence(problem.message)) + fields
    message = _sentence(problem.message.removeprefix(f"{problem.param}: ").replace("`", ""))
    note = Markup('<span class="field-fault" id="fault" role="alert">{}</span>').format(message)
    return fields[: field.end()] + _MARKS + fields[field.end() : label_end] + note + fields[label_end:]


def _sentence(message: str) -> str:
    return message[:1].upper() + message[1:]
