"""Starts the `tollway` command in a process of its own."""

import gc

from .gateway.limits.heap import COLLECT_EVERY


def run() -> None:
    gc.set_threshold(COLLECT_EVERY)  # before the imports, which make many objects and little garbage
    from .server.cli.main import main

    gc.freeze()  # or the exit would walk them all
    main(prog_name="tollway")


if __name__ == "__main__":
    run()
