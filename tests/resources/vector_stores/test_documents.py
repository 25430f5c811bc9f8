"""Files as people save them."""

import asyncio
import io
import json
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pytest
from PIL import Image

from support.documents import embedding_config, pdf
from support.shop import SMALL, Shop, sent
from tollway.gateway import extras
from tollway.gateway.limits.limiter import Limiter, Share
from tollway.gateway.resources.vector_stores.documents import read_text
from tollway.gateway.resources.vector_stores.readers.document import Unreadable
from tollway.gateway.resources.vector_stores.readers.formats import read

CASES = Path(__file__).parents[2] / "cases" / "documents"
LEDGER = "| Name | Debit | Credit |\n| --- | --- | --- |\n| Ana Maria |  | 500 |\n| Bo | 500 |  |"
CLAUSES = "1. Pay within 30 days.\n2. Give notice in writing.\n3. Clause 2 does not apply to trials."
HOLDS = {
    "formatting-inside-word.docx": ["EUR 1250", "nonrefundable", "10⁶ units", "~~30~~ 60 days"],
    "formatting-inside-word.html": ["$12.99", "unsafe", "東京都庁", "os.getcwd()\nif x:\n    run()\nstop()"],
    "table-empty-cells.docx": [LEDGER],
    "simple-field.docx": ["Contract with Acme Ltd, see Table 7."],
    "numbered-clauses.docx": [CLAUSES],
    "furigana.docx": ["Vendor: 山田商事"],
    "tracked-move.docx": ["Start. This sentence was moved here. Inserted."],
    "filled-form.pdf": ["Policy number:", "PX-88213"],
    "part-scanned.pdf": ["Cover sheet"],
    "chrome-print.pdf": [
        "staff finds the first fluffy waffle",
        "Ana 500\nBo 500",
        "המשרד פתוח 24 שעות",
        "九点开门",
    ],
    "escaped.json": ['{"q": "营业时间", "a": "Café 九点开门"}'],
    "wordpad.rtf": ["Café Müller pays €1,250."],
    "docx-without-extension": [CLAUSES],
    "slides.pptx": ["Fire plan", "Meet at gate 4"],
    "sheet.xlsx": [LEDGER],
    "declared-1252.html": ["Café Müller pays €1,250 – “net”."],
}


def case(name):
    return (CASES / name).read_bytes()


@pytest.mark.parametrize("name", HOLDS)
def test_a_file_is_read_as_it_was_written_whatever_its_name(name):
    document = read(case(name), name)
    assert [words for words in HOLDS[name] if words not in document.text] == []
    assert bool(document.unread) == (name == "part-scanned.pdf")
    assert read(case(name), "upload") == document


def test_files_without_names_are_indexed_and_found(shop):
    names = ["escaped.json", "wordpad.rtf", "sheet.xlsx", "docx-without-extension"]
    files = [shop.add(case(name), "upload") for name in names]
    assert {(file.status, file.last_error) for file in files} == {("completed", None)}
    assert [shop.text(file) for file in files] == [HOLDS[name][0] for name in names]
    assert shop.find("营业时间")[0].file_id == files[0].id


def test_a_file_that_is_read_in_part_says_which_part_is_missing(shop):
    file = shop.add(case("part-scanned.pdf"), "a.pdf")
    assert (file.status, shop.find("cover")[0].content[0].text) == ("completed", "Cover sheet")
    assert file.last_error.message.startswith("page 2 of 2 was not read")


def test_a_blank_page_is_not_called_a_scan():
    assert read(pdf(["One"], [], ["Three"]), "a.pdf").unread == ""


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_each_chunk_of_a_csv_has_its_header(shop, upstream, separator, encoding):
    rows = ["Ledger,,", "Name,Debit,Credit", *(f"Zoë {number},,{number}" for number in range(40))]
    content = "\r\n".join(rows).replace(",", separator).encode(encoding)
    assert shop.add(content, "a.csv", chunking_strategy=SMALL).status == "completed"
    parts = [text for text in sent(upstream) if "Zoë" in text]
    assert len(parts) > 2 and all("| Name | Debit | Credit |\n" in text for text in parts)
    assert "| Zoë 39 |  | 39 |" in parts[-1]


def test_a_file_shows_the_chunk_size_that_was_used(deploy, upstream):
    shop = Shop(deploy(embedding_config(upstream, context_window=100)).customer())
    file = shop.add("A boat.", chunking_strategy={"type": "auto"})
    assert file.chunking_strategy.static.to_dict() == {
        "max_chunk_size_tokens": 70,
        "chunk_overlap_tokens": 35,
    }
    again = shop.stores.files.create(file_id=file.id, **shop.at, chunking_strategy={"type": "auto"})
    assert (again.status, len(upstream.requests)) == ("completed", 1)


def test_mail_is_read_with_its_attachments():
    mail = EmailMessage()
    mail["From"], mail["Subject"], mail["Received"] = "a@example.test", "Größe", "by relay.example.test"
    mail.set_content("Twice")
    mail.add_alternative("<p>Caf<b>é</b> Twice</p>", subtype="html", charset="iso-8859-1", cte="base64")
    mail.add_attachment(case("sheet.xlsx"), "application", "octet-stream", filename="sums.xlsx")
    mail.add_attachment(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image", "png", filename="scan.png")
    document = read(mail.as_bytes(), "upload")
    start = "From: a@example.test\nSubject: Größe\n\nCafé Twice"
    assert document.text == f"{start}\n\n## Attachment: sums.xlsx\n\n{LEDGER}"
    assert "'scan.png'" in document.unread and "PNG" in document.unread


def package(media_type, parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in {"mimetype": media_type, **parts}.items():
            archive.writestr(name, text)
    return content.getvalue()


def odt():
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "text", "style")
    )
    style = '<style:style style:name="T" style:family="text"><style:text-properties style:text-position="super 58%"/></style:style>'
    body = '<office:text><text:p>Dose: 10<text:span text:style-name="T">-6</text:span></text:p></office:text>'
    content = f"<office:document-content {spaces}><office:automatic-styles>{style}</office:automatic-styles><office:body>{body}</office:body></office:document-content>"
    return package("application/vnd.oasis.opendocument.text", {"content.xml": content})


def epub():
    parts = {
        "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles><rootfile full-path="a.opf"/></rootfiles></container>',
        "a.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest><spine><itemref idref="a"/></spine></package>',
        "a.xhtml": '<html xmlns="http://www.w3.org/1999/xhtml"><body><p>Do<b>se</b>: 10<sup>-6</sup></p><ol type="i" start="4"><li>Wait</li></ol></body></html>',
    }
    return package("application/epub+zip", parts)


NOTEBOOK = {
    "cells": [
        {
            "cell_type": "code",
            "source": ["1 + 1"],
            "outputs": [{"data": {"text/plain": ["2"], "image/png": "AAAA"}}],
        }
    ]
}
OTHERS = {
    "odt": (odt(), "Dose: 10⁻⁶"),
    "epub": (epub(), "Dose: 10⁻⁶\n\niv. Wait"),
    "rtf": (rb"{\rtf1\ansi 10{\super\fs20 -6} or 2\super 3\nosupersub 4}", "10⁻⁶ or 2³4"),
    "shift_jis": ('<meta charset="shift_jis"><p>①山田</p>'.encode("cp932"), "①山田"),
    "saved again as UTF-8": ('<meta charset="windows-1252"><p>Café</p>'.encode(), "Café"),
    "JSON Lines": (
        b'{"a": "\\u00e9\\\\u0041", "n": 1.10}\n{"b": "\\ud83d"}',
        '{"a": "é\\\\u0041", "n": 1.10}\n{"b": "\\ud83d"}',
    ),
    "notebook": (json.dumps(NOTEBOOK).encode(), "```\n1 + 1\n```\n\n2"),
    "picture in Markdown": (
        b"![A](data:image/png;base64," + b"A" * 999 + b")",
        "![A](data:image/png;base64,…)",
    ),
    "a note that is no mail": (b"From: me\nTo: you\nHello", "From: me\nTo: you\nHello"),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_formats_are_known_by_their_bytes(kind):
    content, text = OTHERS[kind]
    assert read(content, "upload").text.strip() == text


def test_a_refusal_names_the_format():
    picture = io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "GIF")
    for content, kind in ((picture.getvalue(), "GIF"), (package("text/plain", {}), "ZIP")):
        with pytest.raises(Unreadable) as refusal:
            read(content, "upload")
        assert f"format is {kind};" in refusal.value.reason


def test_without_the_extra_text_is_read_and_the_rest_names_it(monkeypatch):
    monkeypatch.setitem(extras.MODULES, "documents", ("no_such_module",))
    assert asyncio.run(read_text(Share(Limiter(0)), io.BytesIO(b"a,b"), "a.csv")) == "a,b"
    with pytest.raises(Unreadable, match="extra `documents`"):
        asyncio.run(read_text(Share(Limiter(0)), io.BytesIO(case("slides.pptx")), "upload"))
