"""`/healthz` and `/metrics`. Labels come from `node.toml` and from the code, never from what a peer sent."""

import shutil
from collections.abc import Iterator

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sparsepet_clinical import __version__
from sparsepet_clinical.node.states import JobState
from sparsepet_clinical.node.status import read_awaited_models, read_summary
from sparsepet_clinical.node.web.site import Site, ThisSite
from sparsepet_clinical.node.web.tokens import METRICS_TOKEN, is_token, token

router = APIRouter()


@router.get("/healthz")
def healthz(site: ThisSite) -> Response:
    """Open to all who can reach the port, so it gives no reason."""
    return PlainTextResponse("unhealthy\n", 503) if site.health() else PlainTextResponse("ok\n")


@router.get("/metrics")
def metrics(request: Request, site: ThisSite) -> Response:
    _, _, given = request.headers.get("Authorization", "").partition(" ")
    if not (is_token(given, token(site.folder, METRICS_TOKEN)) or site.session_of(request)):
        return PlainTextResponse(f"Send {METRICS_TOKEN} as a bearer token.\n", 401, {"WWW-Authenticate": "Bearer"})
    registry = CollectorRegistry()
    registry.register(_NodeCollector(site))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")


class _NodeCollector(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[GaugeMetricFamily]:
        folder = self._site.folder
        summary = read_summary(folder)
        for name, meaning, value in (
            ("healthy", "1 while /healthz says ok.", not self._site.health()),
            ("instances", "Received objects that the node holds.", summary.n_instances),
            ("series", "Received series that the node holds.", summary.n_series),
            ("series_receiving", "Series that are still arriving.", summary.n_receiving),
            ("spool_bytes", "The size of the received objects.", summary.n_bytes),
            ("disk_free_bytes", "Free space on the node's disk.", shutil.disk_usage(folder).free),
            ("models_awaited", "Models whose results wait for `accept`.", len(read_awaited_models(folder))),
        ):
            yield GaugeMetricFamily(f"sparsepet_{name}", meaning, value)
        for name, meaning, label, values in (
            ("info", "The release that is running.", "version", {__version__: 1}),
            ("jobs", "Jobs in each state.", "state", {state: summary.jobs.get(state, 0) for state in JobState}),
            ("deliveries_owed", "Deliveries that a destination has yet to get.", "destination", summary.owed),
        ):
            family = GaugeMetricFamily(f"sparsepet_{name}", meaning, labels=[label])
            for key, number in values.items():
                family.add_metric([str(key)], number)
            yield family
