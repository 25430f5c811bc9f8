SCHEMA: tuple[str, ...] = ()
