"""An index for finding an object by its tag, such as a conversation's item by the id that it came with."""

STATEMENTS = (
    "create index objects_by_tag on objects (team_id, kind, parent, tag, id) where tag is not null",
)
