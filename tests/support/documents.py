"""Small documents made from text, and an embedding model that knows a few topics."""

import io
import re
import zipfile

from .gateway import config_for
from .upstream import Reply

TOPICS = ["cat kitten feline", "ship boat vessel", "bread loaf baking", "star comet planet"]


def pdf(*pages):
    """Each page is a list of lines."""
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject(
            {
                NameObject(f"/{key}"): NameObject(each) if isinstance(each, str) else each
                for key, each in entries.items()
            }
        )

    writer, output = PdfWriter(), io.BytesIO()
    for lines in pages:
        page, content = writer.add_blank_page(612, 792), DecodedStreamObject()
        font = named(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        content.set_data(
            f"BT /F1 9 Tf 12 TL 40 750 Td {' '.join(f'({line}) Tj T*' for line in lines)} ET".encode()
        )
        page.replace_contents(content)
    writer.write(output)
    return output.getvalue()


def docx(paragraph, cell):
    """A paragraph, and a table of one cell."""
    office, package = "http://schemas.openxmlformats.org", io.BytesIO()
    first, second = (f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in (paragraph, cell))
    with zipfile.ZipFile(package, "w") as archive:
        archive.writestr(
            "_rels/.rels",
            f'<Relationships xmlns="{office}/package/2006/relationships"><Relationship Id="r1" Target="word/document.xml" '
            f'Type="{office}/officeDocument/2006/relationships/officeDocument"/></Relationships>',
        )
        archive.writestr(
            "word/document.xml",
            f'<w:document xmlns:w="{office}/wordprocessingml/2006/main"><w:body>{first}'
            f"<w:tbl><w:tr><w:tc>{second}</w:tc></w:tr></w:tbl></w:body></w:document>",
        )
    return package.getvalue()


def embed_topics(seen, **delivery):
    """For `upstream.default`. A vector counts each topic's words, and a token is a word."""
    texts = [re.findall(r"\w+", text.lower()) for text in seen.body["input"]]
    data = [
        {"index": index, "embedding": [sum(word in topic.split() for word in words) for topic in TOPICS]}
        for index, words in enumerate(texts)
    ]
    return Reply(json={"data": data, "usage": {"prompt_tokens": sum(map(len, texts))}}, **delivery)


def embedding_config(upstream, **model):
    """One embedding model, `m`, at a dollar for a million tokens."""
    config = config_for(upstream, **{"task": "embedding", "price": {"input": "1.00"}, **model})
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    return config
