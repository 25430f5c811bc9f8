"""The CPU time that monitoring adds to one paid request: `python bench/monitoring.py`."""

import logging.config
import os
import time
import timeit
from pathlib import Path

from tollway.gateway import logs
from tollway.gateway.config import parse_config
from tollway.gateway.models.catalog import Catalog
from tollway.gateway.monitoring.monitor import Monitor
from tollway.gateway.store.rows import Entry
from tollway.gateway.trace import Trace

CONFIG = {
    "upstreams": {"gpu": {"base_url": "http://127.0.0.1:1/v1"}},
    "models": {"m": {"routes": [{"upstream": "gpu"}]}},
}
USAGE = {"input": 12, "cached_input": 0, "cache_write": 0, "output": 2}
ENTRY = Entry(
    "inf_0",
    time.time(),
    1,
    1,
    "createChatCompletion",
    "m",
    "gpu",
    True,
    usage=USAGE,
    cost=10**7,
    first_token_ms=40,
)


def microseconds(**log):
    config = parse_config(CONFIG | {"log": log}, "bench")
    monitor = Monitor(config, Catalog(config), None)

    def every_hook():
        own = Trace(ENTRY.inference_id)
        own.note_sent({"upstream": "gpu"})
        own.note_answered()
        monitor.record(ENTRY, own)

    return min(timeit.repeat(every_hook, timer=time.process_time, number=500, repeat=20)) / 500 * 1e6


if __name__ == "__main__":
    logging.config.dictConfig(logs.settings("json"))
    with Path(os.devnull).open("w") as sink:
        logging.root.handlers[0].setStream(sink)
        print(f"without a log line: {microseconds():.1f} µs")
        print(f"with a JSON line: {microseconds(requests=True):.1f} µs")
