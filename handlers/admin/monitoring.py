"""Metrics, for Prometheus."""

from ...generated import operations as op
from ..call import Call, Content, handles


@handles(op.get_metrics)
async def get_metrics(call: Call[None]) -> Content:
    return Content(*await call.deployment.monitor.scrape(call.deployment.store, call.share))
