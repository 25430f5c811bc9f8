"""Notes that tell other workers of changes to jobs, and the credit that a waiting job needs."""

STATEMENTS = (
    """create table job_changes (
        object_id text not null, worker_id text not null, mark integer not null, at real not null,
        primary key (object_id, worker_id))""",
    "create index job_changes_by_mark on job_changes (mark)",
    "create index jobs_by_object on jobs (object_id)",
    "alter table jobs add column needed integer",
    "create index jobs_by_need on jobs (key_id, end_user, needed) where needed is not null",
)
