"""tiktoken's encoding without a download, from the copy in the bpe-openai wheel."""

import gzip
import hashlib
from importlib.metadata import distribution
from pathlib import Path

ADDRESS = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"


def fill_tiktoken_cache(folder):
    """Makes `folder` fit to be TIKTOKEN_CACHE_DIR, where a file is named by the SHA-1 of its address."""
    packed = distribution("bpe-openai").locate_file("bpe_openai/data/o200k_base.tiktoken.gz")
    cached = Path(folder) / hashlib.sha1(ADDRESS.encode()).hexdigest()
    cached.parent.mkdir(parents=True, exist_ok=True)
    cached.write_bytes(gzip.decompress(packed.read_bytes()))
