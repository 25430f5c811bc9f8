"""What each budget holds of a hold, and holds that await a report. No bill rests on digests of prompts."""

STATEMENTS = (
    "alter table holds add column parts text not null default '{}'",
    """update holds set parts = '{"key:' || key_id || '":"' || amount || '"}'""",
    "alter table holds add column caller_left integer not null default 0",
    "drop table recent_prompts",
)
