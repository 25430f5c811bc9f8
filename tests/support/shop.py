"""A customer with a vector store, and texts to put in it."""

from .documents import embed_topics

SMALL = {"type": "static", "static": {"max_chunk_size_tokens": 100, "chunk_overlap_tokens": 0}}
WORDS = [f"w{number}" for number in range(9000)]  # several blocks of small chunks
LONG = " ".join(WORDS)
NOTE = "Der Bäcker öffnet früh.\nThe café’s loaf costs 3 €, and it’s très bon.\n"


class Shop:
    def __init__(self, customer, **options):
        self.customer, self.stores = customer, customer.openai.vector_stores
        self.id = self.stores.create(**options).id
        self.at = {"vector_store_id": self.id}

    def upload(self, content, name="note.txt"):
        content = content.encode() if isinstance(content, str) else content
        return self.customer.openai.files.create(file=(name, content), purpose="assistants").id

    def add(self, content, name="note.txt", **options):
        return self.stores.files.create_and_poll(self.upload(content, name), **self.at, **options)

    def text(self, file):
        return "".join(part.text for part in self.stores.files.content(file.id, **self.at))

    def find(self, query, **options):
        return self.stores.search(self.id, query=query, **options).data

    def names(self, query, **options):
        return [result.filename for result in self.find(query, **options)]

    def now(self):
        return self.stores.retrieve(self.id)


def count(deployment, table):
    with deployment.transaction() as tx:
        return tx.one(f"select count(*) from {table}")[0]


def sent(upstream):
    return [text for seen in upstream.requests for text in seen.body["input"]]


def hold_back(upstream, gate, word):
    """Gives a check of whether the chunk with that word has been sent."""
    upstream.default = lambda seen: embed_topics(seen, gate=gate if word in str(seen.body) else None)
    return lambda: word in " ".join(sent(upstream))
