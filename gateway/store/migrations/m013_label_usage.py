"""Sums for each end user and each tag by itself, filled from those of their combinations."""

STATEMENTS = (
    """create table label_usage (
        team_id integer not null, day integer not null, key_id integer not null, model text not null,
        end_user text not null, tags text not null, label text not null,
        requests text not null, input_tokens text not null, cached_tokens text not null,
        output_tokens text not null, cost text not null,
        primary key (team_id, day, label, key_id, model, end_user, tags)) without rowid""",
)

_SUMS = "requests, input_tokens, cached_tokens, output_tokens, cost"
_TOTALS = ", ".join(f"cast(sum(cast({name} as numeric)) as text)" for name in _SUMS.split(", "))
# A sum whose tags were given up may have had any of that day's.
_FILL = f"""with tagged as (
        select team_id, day, key_id, model, {{tag}} as tag, {{name}} as label, {_SUMS}
        from labelled_usage, {{each_tag}} where tags != ''),
    parts as (
        select team_id, day, key_id, model, '' as end_user, tag, label, {_SUMS} from tagged
        union all
        select team_id, day, key_id, model, '', label || '=(other)', label, {_SUMS}
        from labelled_usage join (select distinct team_id, day, label from tagged) as named
        using (team_id, day) where tags = '(other)' and label != '(other)'
        union all
        select team_id, day, key_id, model, end_user, '', '', {_SUMS}
        from labelled_usage where end_user != '')
    insert into label_usage select team_id, day, key_id, model, end_user, tag, label, {_TOTALS}
    from parts group by team_id, day, key_id, model, end_user, tag, label"""

SQLITE = (
    _FILL.format(
        each_tag="""json_each('[' || replace(json_quote(tags), ',', '","') || ']')""",
        tag="value",
        name="substr(value, 1, instr(value || '=', '=') - 1)",
    ),
)
POSTGRES = (
    _FILL.format(
        each_tag="unnest(string_to_array(tags, ',')) as one", tag="one", name="split_part(one, '=', 1)"
    ),
)
