import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tollway.gateway.resources import jsonl

BOM = b"\xef\xbb\xbf"


def read(content):
    found = []
    for line in jsonl.lines(io.BytesIO(content)):
        try:
            found.append((line.number, line.record()))
        except jsonl.BadLine as fault:
            found.append((fault.line, fault.message))
    return found


@given(
    st.lists(st.tuples(st.text() | st.just("a\u2028b\x85\ufeff"), st.integers(0, 2), st.booleans())),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([b"", b" \t"]),
    st.booleans(),
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(rows, newline, padding, last_newline):
    lines, expected = [], []
    for text, blanks, marked in rows:
        lines += [padding] * blanks
        lines.append(BOM * marked + padding + json.dumps({"t": text}, ensure_ascii=False).encode() + padding)
        expected.append((len(lines), {"t": text}))
    assert read(newline.join(lines) + newline * last_newline) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a": 1', "not valid JSON"),
        (b'{"a": 1} {"a": 2}', "at column 10"),
        (b'{"a": "\\ud800"}', "not valid JSON"),
        (b'"a"', "not a JSON object"),
        (b'[{"a": 1}]', "starts a JSON array"),
        (BOM + b" [", "starts a JSON array"),
        (b'[{"a": 1},', "starts a JSON array"),
        ('{"a": "é"}'.encode("cp1252"), "save the file as UTF-8"),
        ('{"a": 1}'.encode("utf-16"), "save the file as UTF-8"),
        ('{"a": 1}'.encode("utf-16-le"), "save the file as UTF-8"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "nested more than 250 levels"),
    ],
)
def test_a_bad_line_fails_alone_with_its_number_and_cause(line, cause):
    before, (number, message), after = read(b"{}\n\n" + line + b"\n{}")
    assert (before, number, after) == ((1, {}), 3, (4, {}))
    assert message.startswith("line 3: ")
    assert cause in message


@pytest.mark.parametrize("length", [20, 21, 22, 41, 100])
def test_a_line_over_the_limit_fails_alone(monkeypatch, length):
    monkeypatch.setattr(jsonl, "MAX_LINE", 20)
    record = {"a": "x" * (length - 9)}
    outcome = record if length == 20 else "line 1: it is longer than 20 characters"
    assert read(json.dumps(record).encode() + b"\r\n{}\n") == [(1, outcome), (2, {})]
