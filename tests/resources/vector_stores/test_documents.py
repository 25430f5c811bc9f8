"""Files as people save them."""

import asyncio
import io
import json
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pytest
from PIL import Image
from pypdf import PdfWriter

from support.documents import embedding_config, pdf
from support.shop import SMALL, Shop, sent
from tollway.gateway import extras
from tollway.gateway.limits.limiter import Limiter, Share
from tollway.gateway.resources.vector_stores.documents import read_text
from tollway.gateway.resources.vector_stores.passages import passage, words
from tollway.gateway.resources.vector_stores.readers.document import Unreadable
from tollway.gateway.resources.vector_stores.readers.formats import read
from tollway.gateway.resources.vector_stores.readers.spelling import spelled_out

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
        "| Name | Debit | Credit |\n| --- | --- | --- |\n| Ana |  | 500 |\n| Bo | 500 |  |",
        "המשרד פתוח 24 שעות",
        "九点开门",
    ],
    "raised-digits.pdf": ["1,250² crates", "10⁶ kg"],
    "table-blank-cells.pdf": ["| Bin | Received | Shipped |", "| A7 | 40 |  |\n| B2 |  | 40 |"],
    "hyphen-at-line-end.pdf": ["Stoke-on-Trent, with form AB-X17 and the long-term plan"],
    "arabic-lam-alef.pdf": [],
    "header-footer-comment.docx": [
        "The fee is 900 euros.",
        "Header: Contract PX-4417",
        "Footer: Valid until 31 March",
        "Comment: Agreed: 750 instead.",
    ],
    "escaped.json": ['{"q": "营业时间", "a": "Café 九点开门"}'],
    "wordpad.rtf": ["Café Müller pays €1,250."],
    "docx-without-extension": [CLAUSES],
    "slides.pptx": ["Fire plan", "Meet at gate 4"],
    "sheet.xlsx": [LEDGER],
    "declared-1252.html": ["Café Müller pays €1,250 – “net”."],
}
ARABIC = "page 1 of 1 was perhaps misread, since a PDF may hold Arabic and Indic letters out of order"
TOLD = {
    "part-scanned.pdf": "page 2 of 2 was not read; a scan or a picture needs OCR first",
    "arabic-lam-alef.pdf": ARABIC,
    "chrome-print.pdf": ARABIC,
}


def case(name):
    return (CASES / name).read_bytes()


@pytest.mark.parametrize("name", HOLDS)
def test_a_file_is_read_as_it_was_written_whatever_its_name(name):
    document = read(case(name), name)
    assert [text for text in HOLDS[name] if text not in document.text] == []
    assert document.unread == TOLD.get(name, "")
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


def test_a_long_pdf_is_read_to_its_last_page():
    text = read(pdf(*([f"Leaf {number}"] for number in range(1, 1003))), "a.pdf").text
    assert text.count("Leaf") == 1002


def test_the_bytes_say_what_a_file_named_pdf_is():
    assert read(case("sheet.xlsx"), "a.pdf").text == LEDGER
    assert read(b"Content-Type: application/pdf\r\n\r\n" + pdf(["One"]), "a.pdf").text == "One"
    with pytest.raises(Unreadable, match="does not start as one"):
        read(b"Not found", "a.pdf")


def test_a_line_that_runs_up_the_margin_of_a_pdf_is_read():
    stamp = ") Tj /F1 20 Tf 0 1 -1 0 30 560 Tm (Received 30 September) Tj ("
    lines = [f"Line {number} of a report that fills much of the width of its page." for number in range(30)]
    text = read(pdf([*lines, stamp]), "a.pdf").text
    assert text.count("Received 30 September") == 1 and text.count("of a report") == 30


def test_a_pdf_keeps_the_signs_that_markdown_escapes():
    assert (
        read(pdf([r"2 * 3 in C:\\a\\*.txt, _x_ and a|b"]), "a.pdf").text
        == r"2 * 3 in C:\a\*.txt, _x_ and a|b"
    )


def test_a_power_in_a_table_of_a_pdf_is_not_the_number_beside_it():
    power = "10) Tj /F1 6 Tf 4 Ts (6) Tj 0 Ts /F1 9 Tf ("
    rows = [("Name", "Dose", "Note"), ("Ana", power, "a"), ("Bo", "106", "b")]
    assert "| Ana | 10⁶ | a |\n| Bo | 106 | b |" in read(grid(*rows), "a.pdf").text


def test_the_rest_of_a_pdf_tells_a_broken_word_from_a_compound():
    first = ["An engineer and an engi-", "neer were em-", "ployed for a long-", "term trial of pre-"]
    text = read(pdf([*first, "and post-war wheat."], ["A term is long."]), "a.pdf").text
    assert "an engineer were employed for a long-term trial of pre- and post-war wheat." in text


def test_a_raised_mark_is_no_part_of_the_word_that_is_searched_for():
    assert list(words("1,250² 10⁶ Smith¹² m²")) == ["1", "250", "2", "10", "6", "smith", "12", "m2"]


def with_parts(name, parts):
    content = io.BytesIO(case(name))
    with zipfile.ZipFile(content, "a") as archive:
        for part, text in parts.items():
            archive.writestr(part, text)
    return content.getvalue()


def png(width, height):
    picture = io.BytesIO()
    Image.new("RGB", (width, height)).save(picture, "PNG")
    return picture.getvalue()


def test_what_stands_beside_cells_and_slides_is_read():
    notes = {
        "xl/comments1.xml": '<comments><comment ref="B2"><text><r><t>Pa</t></r><r><t>id</t></r></text></comment></comments>',
        "xl/worksheets/sheet9.xml": '<worksheet><sheetData><row/></sheetData><oddHeader>&amp;L&amp;"Arial,Bold"&amp;12R&amp;&amp;D&amp;RDraft&amp;P</oddHeader></worksheet>',
        "xl/drawings/drawing1.xml": "<wsDr><col>7</col><txBody><p><r><t>Net</t></r></p><p><r><t>of tax</t></r></p></txBody></wsDr>",
        "xl/charts/chart1.xml": "<chart><title><p><r><t>Sales</t></r></p></title></chart>",
    }
    lines = [LEDGER, "Comment on B2: Paid", "Header: R&D Draft", "Text box: Net of tax", "Chart: Sales"]
    assert read(with_parts("sheet.xlsx", notes), "upload").text == "\n\n".join(lines)
    notes = {
        "ppt/comments/comment1.xml": "<cmLst><cm><text>Gate 5 now</text></cm></cmLst>",
        "ppt/slides/slide9.xml": '<sld><sp><ph type="ftr"/><p><r><t>Secret</t></r></p></sp></sld>',
    }
    assert read(with_parts("slides.pptx", notes), "upload").text.endswith(
        "Comment: Gate 5 now\n\nFooter: Secret"
    )


@pytest.mark.parametrize(("size", "is_told"), [((64, 64), False), ((600, 200), True)])
def test_the_caller_is_told_of_any_picture_but_an_icon(size, is_told):
    sheet = read(with_parts("sheet.xlsx", {"xl/media/image1.png": png(*size)}), "upload")
    book = read(epub('<p>A<img src="a.png"/></p>', {"a.png": png(*size)}), "upload")
    mail = EmailMessage()
    mail["Received"] = "by relay.example.test"
    mail.set_content("See below")
    mail.add_related(png(*size), "image", "png", disposition="inline")
    assert [bool(each.unread) for each in (sheet, book, read(mail.as_bytes(), "upload"))] == [is_told] * 3


def test_the_caller_is_told_of_a_picture_among_a_pdfs_text():
    def page(side):
        picture = f"q {side} 0 0 {side} 40 300 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q"
        return ["The quarter's figures are in the picture below.", f") Tj ET {picture} BT ("]

    assert read(pdf(page(40), page(300)), "a.pdf").unread.startswith("page 2 of 2 was read without pictures")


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
    body = '<office:text><text:p>Dose: 10<text:span text:style-name="T">-6</text:span><office:annotation><text:p>Too low</text:p></office:annotation></text:p></office:text>'
    content = f"<office:document-content {spaces}><office:automatic-styles>{style}</office:automatic-styles><office:body>{body}</office:body></office:document-content>"
    margins = "<style:header><text:p>Ward<text:tab/>9</text:p></style:header><style:footer><text:p>Page <text:page-number>1</text:page-number></text:p></style:footer>"
    styles = f"<office:document-styles {spaces}>{margins}</office:document-styles>"
    return package("application/vnd.oasis.opendocument.text", {"content.xml": content, "styles.xml": styles})


def epub(body='<p>Do<b>se</b>: 10<sup>-6</sup></p><ol type="i" start="4"><li>Wait</li></ol>', more=()):
    parts = {
        "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles><rootfile full-path="a.opf"/></rootfiles></container>',
        "a.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest><spine><itemref idref="a"/></spine></package>',
        "a.xhtml": f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>',
    }
    return package("application/epub+zip", parts | dict(more))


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
    "odt": (odt(), "Dose: 10⁻⁶\n\nHeader: Ward 9\n\nComment: Too low"),
    "epub": (epub(), "Dose: 10⁻⁶\n\niv. Wait"),
    "rtf": (rb"{\rtf1\ansi 10{\super\fs20 -6} or 2\super 3\nosupersub 4}", "10⁻⁶ or 2³4"),
    "rtf with margins": (
        rb"{\rtf1\ansi\headery720{\headerr\pard PX-1\par}Fee{\*\annotation Agreed} due\par}",
        "[^rtf0]Fee[^rtf1] due\n\n[^rtf0]: Header: PX-1\n\n[^rtf1]: Comment: Agreed",
    ),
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


def rewritten(content, part, old, new):
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
        assert old in source.read(part).decode()
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, data.decode().replace(old, new, 1) if name == part else data)
    return output.getvalue()


def field(definition):
    start = f'<w:fldChar w:fldCharType="begin"><w:ffData>{definition}</w:ffData></w:fldChar>'
    return f'{start}</w:r><w:r><w:fldChar w:fldCharType="end"/>'


RUNS = {
    "<w:t>AB</w:t><w:noBreakHyphen/><w:t>X17</w:t>": "AB-X17",
    '<w:t>5</w:t><w:sym w:font="Symbol" w:char="F06D"/><w:t>g</w:t>': "5μg",
    '<w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr><w:t>£5m</w:t>': "≤5μ",
    '<w:sym w:font="Wingdings" w:char="F0FE"/>': "☑",
    '<w:rPr><w:rStyle w:val="Up"/></w:rPr><w:t>6</w:t>': "⁶",
    '<w:rPr><w:position w:val="8"/></w:rPr><w:t>k+1</w:t>': "ᵏ⁺¹",
    field('<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'): "[x] ",
    field('<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'): "[ ] ",
    field(
        '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Tan"/></w:ddList>'
    ): "Tan",
}


def word_file(old, new):
    style = '<w:style w:type="character" w:styleId="Up"><w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>'
    content = rewritten(case("simple-field.docx"), "word/styles.xml", "</w:styles>", style + "</w:styles>")
    return read(rewritten(content, "word/document.xml", old, new), "upload")


@pytest.mark.parametrize("run", RUNS, ids=RUNS.values())
def test_what_word_draws_without_storing_its_letters_is_spelled_out(run):
    document = word_file(
        "<w:body>", f"<w:body><w:p><w:r><w:t>(</w:t></w:r><w:r>{run}</w:r><w:r><w:t>)</w:t></w:r></w:p>"
    )
    assert (document.text.partition("\n")[0], document.unread) == (f"({RUNS[run]})", "")


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ('<w:p><w:r><w:sym w:font="Webdings" w:char="F041"/></w:r></w:p>', "signs could not be made out"),
        ("<w:altChunk />", "embedded file was not read"),
    ],
)
def test_the_caller_is_told_what_of_a_word_file_is_missing(body, told):
    assert told in word_file("<w:body>", f"<w:body>{body}").unread


def test_a_cell_that_spans_rows_stands_in_each_and_a_table_within_it_is_text():
    inner = "<table><tr><td>a</td><td>b</td></tr></table>"
    rows = (
        f'<tr><th>R</th><th>Q</th></tr><tr><td rowspan="2">North</td><td>1</td></tr><tr><td>{inner}</td></tr>'
    )
    assert read(epub(f"<table>{rows}</table>"), "upload").text.endswith("| North | 1 |\n| North | a, b |")


@pytest.mark.parametrize(
    ("row", "told"),
    [
        (
            '<row r="9" hidden="1"><c r="A9"><v>7</v></c></row>',
            "hidden sheets, rows or columns were not read",
        ),
        ('<row r="9"><c r="A9"><f>B3*2</f><v></v></c></row>', "some formulas have no saved result"),
        ('<row r="9" hidden="0"><c r="A9" t="str"><f>""</f><v></v></c></row>', ""),
    ],
)
def test_the_caller_is_told_of_cells_that_are_left_out(row, told):
    sheet = rewritten(case("sheet.xlsx"), "xl/worksheets/sheet1.xml", "</sheetData>", row + "</sheetData>")
    assert read(sheet, "upload").unread.partition(";")[0] == told


def test_a_scatter_charts_dates_and_figures_are_given_as_a_series():
    def axis(name, code, value):
        return f"<c:{name}><c:numCache><c:formatCode>{code}</c:formatCode><c:v>{value}</c:v></c:numCache></c:{name}>"

    chart = f'<c:ser xmlns:c="c">{axis("xVal", "m/d/yyyy", 46023)}{axis("yVal", "General", 77)}</c:ser>'
    series = f'<c:ser xmlns:c="c">{axis("cat", "m/d/yyyy", "2026-01-01")}{axis("val", "General", 77)}</c:ser>'
    assert spelled_out({"chart.xml": chart.encode()}) == {"chart.xml": series.encode()}


def test_a_sign_on_a_slide_is_spelled_out():
    run = '<a:r xmlns:a="a"><a:rPr><a:sym typeface="Symbol"/></a:rPr><a:t>5 \uf06dg</a:t></a:r>'
    assert "5 μg" in spelled_out({"slide.xml": run.encode()})["slide.xml"].decode()


def test_a_page_keeps_its_powers_and_filled_form_and_tells_of_its_pictures():
    form = '<input type=checkbox checked>Agree<input value="Ana"><input type=hidden value="s3">'
    document = read(
        f'<p>10<sup>6</sup>{form}<img alt="Map" src="a"><img src="b" width="16">'.encode(), "a.html"
    )
    assert document.text.split() == ["10⁶", "[x]", "Agree", "Ana", "Map"]
    assert document.unread.startswith("1 picture")


def test_every_mail_of_a_mailbox_is_read_and_a_forwarded_one_keeps_its_sender():
    inner, outer = EmailMessage(), EmailMessage()
    inner["From"], outer["From"] = "inner@example.test", "outer@example.test"
    inner.set_content("Once")
    inner.add_alternative("<p>Once</p>", subtype="html")
    outer.set_content("See below")
    outer.add_attachment(inner)
    outer.add_attachment(b"0\x82\0\0", "application", "pkcs7-signature", filename="smime.p7s")
    mislabelled = "Content-Type: text/plain; charset=us-ascii\n\nCafé\n".encode()
    line = b"From a@example.test Mon Jun  1 10:00:00 2026\n"
    document = read(line + outer.as_bytes() + b"\n" + line + mislabelled, "upload")
    lines = ["From: outer@example.test", "See below", "From: inner@example.test", "Once", "Café"]
    assert (document.text.split("\n\n"), document.unread) == (lines, "")


def grid(*rows):
    cells = (
        f"1 0 0 1 {40 + 120 * x} {700 - 15 * y} Tm ({cell}) Tj"
        for y, row in enumerate(rows)
        for x, cell in enumerate(row)
    )
    return pdf([f") Tj {' '.join(cells)} ("])


def test_the_caller_is_told_where_a_pdfs_layout_may_be_lost():
    def told(figure):
        return read(grid(("Name", "Dose", "Note"), ("Ana", figure, "a"), ("Bo", "106", "b")), "a.pdf").unread

    assert "rows or columns may have run together" in told("0.96 0.97")
    assert told("1 250") == ""
    assert "listings lose their layout" in read(pdf(["ima ge = cv2 . imread (name)"]), "a.pdf").unread
    attached = PdfWriter(io.BytesIO(pdf(["One"])))
    attached.add_attachment("terms.txt", b"Two")
    attached.write(output := io.BytesIO())
    assert "attached to the PDF were not read" in read(output.getvalue(), "a.pdf").unread


def test_a_word_is_found_across_a_hyphen_that_may_only_have_ended_a_line():
    chunk = passage(str, "The ef-fects of co\xadoperation, by Smithᵃ", [1])
    assert set(passage(str, "effects cooperation smith", [1], 64).terms) <= set(chunk.terms)
