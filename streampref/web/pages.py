"""The live report, its figures as JSON, and the API page."""

import asyncio
from dataclasses import replace
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from jinja2 import Template

from streampref.report.html import TEMPLATES, Live, report_page
from streampref.web.analyst import Analyst
from streampref.web.responses import as_json
from streampref.web.sources import Source
from streampref.web.totals import LiveTotals

_PATIENCE_SECONDS = 1.0
"""How long the report waits for new findings before it shows the last ones."""


def page_template(name: str) -> Template:
    return TEMPLATES.from_string(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def router(source: Source, totals: LiveTotals, analyst: Analyst, has_home: bool) -> APIRouter:
    """With `has_home` another router serves `/`, and the pages link back to it."""
    routes, docs_page = APIRouter(), page_template("docs.html").render(has_home=has_home)

    def render(failure: BaseException | None) -> bytes:
        report, analysis = totals.now(), analyst.latest
        found = analysis and analysis.report
        if found and list(found.timelines) == list(report.timelines):
            report = replace(report, findings=found.findings)
        else:  # there are none yet, or they are of shards that have moved away
            found = None
        behind = bool(analysis and analyst.is_behind(analysis))
        return report_page(report, Live(source.status(), found, behind, str(failure or ""), has_home))

    @routes.get("/findings")
    async def findings() -> Response:
        """Counts, scores and all the findings at one moment, as in `replay --json`."""
        analysis = await asyncio.wrap_future(analyst.request())
        return await run_in_threadpool(lambda: as_json(analysis.report.to_json()))

    @routes.get("/", include_in_schema=False)
    @routes.get("/report", include_in_schema=False)
    async def report() -> Response:
        job = asyncio.wrap_future(analyst.request())
        await asyncio.wait([job], timeout=_PATIENCE_SECONDS)
        return HTMLResponse(await run_in_threadpool(render, None if job.cancel() else job.exception()))

    @routes.get("/docs", include_in_schema=False)
    def docs() -> Response:
        return HTMLResponse(docs_page)

    return routes
