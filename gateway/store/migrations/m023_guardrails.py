"""What guardrails did to each request."""

STATEMENTS = ("alter table requests add column guardrails text",)
