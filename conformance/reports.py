"""A report as a file: JUnit, JSON or one page."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2

from .runner import Report

_JUNIT_TAGS = {"fail": "failure", "fixed": "failure", "skip": "skipped", "known": "skipped", "error": "error"}


def as_json(report: Report) -> str:
    summary = {"verdict": report.verdict, "exit_code": report.exit_code, "counts": report.counts}
    whole: dict[str, Any] = summary | asdict(report) | {"spent": f"{report.spent:f}"}
    for result, shown in zip(report.results, whole["results"], strict=True):
        shown["evidence"] = [asdict(exchange) for exchange in result.evidence]
        shown["findings"] = [finding.line for finding in result.findings]
    parts = ("route", "cause", "problem", "checks", "evidence")
    whole["findings"] = [{part: each[part] for part in parts} for each in map(asdict, report.findings)]
    return json.dumps(whole, indent=2) + "\n"


def as_junit(report: Report) -> str:
    tags = Counter(_JUNIT_TAGS.get(result.outcome) for result in report.results)
    totals = {"failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    attributes = {"name": f"conformance.{report.profile}", "tests": len(report.results), **totals}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {key: str(value) for key, value in attributes.items()})
    properties = ElementTree.SubElement(suite, "properties")
    for name in ("url", "model", "seed"):
        ElementTree.SubElement(properties, "property", name=name, value=str(getattr(report, name)))
    for result in report.results:
        subject = result.id.partition(".")[0]
        case = ElementTree.SubElement(
            suite, "testcase", classname=subject, name=result.id, time=str(result.seconds)
        )
        if tag := _JUNIT_TAGS.get(result.outcome):
            ElementTree.SubElement(case, tag, message=result.reason).text = result.details
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def as_html(report: Report) -> str:
    source = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    return jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source).render(report=report)


FORMATS = {"junit": as_junit, "json": as_json, "html": as_html}
