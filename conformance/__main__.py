from .cli import command

command(prog_name="python -m tollway.conformance")
