"""Reading the files of a model's folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import SetupError

Weights = NDArray[np.float32]

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


def read_json(path: Path) -> Any:
    if not path.is_file():
        raise SetupError(f"there is no {path.name}")
    return json.loads(path.read_bytes())


def read_tensors(shard: Path, unused: tuple[str, ...]) -> Iterator[tuple[str, Weights]]:
    """The safetensors library cannot give bfloat16 to NumPy, and the format is one JSON header."""
    content = np.memmap(shard, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    if start > len(content):
        raise ValueError(f"{shard.name} is not a safetensors file")
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if name == "__metadata__" or name.endswith(unused):
            continue
        if entry["dtype"] not in _STORED_AS:
            raise SetupError(f"{entry['dtype']} weights cannot be converted")
        first, last = entry["data_offsets"]
        if start + last > len(content):
            raise ValueError(f"{shard.name} is cut short")
        values = np.frombuffer(content[start + first : start + last].data, _STORED_AS[entry["dtype"]])
        if entry["dtype"] == "BF16":  # the upper half of a float32
            values = (values.astype(np.uint32) << 16).view(np.float32)
        yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])
