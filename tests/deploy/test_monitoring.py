"""Prometheus scrapes the server. Rotel, an OpenTelemetry collector, sends and receives."""

import gzip
import json
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from subprocess import DEVNULL
from types import SimpleNamespace

import httpx
import pytest
from instrumented_app import Application, Watched
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from programs import listening
from servers import free_port, serve
from serving import until

from tests.integrations.test_telemetry import CASES, RECORDED, events, said, spans


@pytest.fixture(scope="module")
def idle(site):
    """A connection, and when it was last used. It waits while Prometheus starts."""
    with closing(HTTPConnection(site.url.removeprefix("http://"))) as connection:
        connection.request("GET", "/health")
        connection.getresponse().read()
        yield connection, time.monotonic()


def test_prometheus_scrapes_with_a_token_and_is_told_when_it_lacks_one(site, idle, tmp_path):
    project, port = site.project(), free_port()
    project.workspace.evaluate(RECORDED, dataset=CASES)
    project.client("viewer").get("/api/runs")
    (token := tmp_path / "token").write_text(project.token("viewer") + "\n")
    target = {"static_configs": [{"targets": [site.url.removeprefix("http://")]}]}
    jobs = [
        target | {"job_name": "steelyard", "authorization": {"credentials_file": str(token)}},
        target | {"job_name": "tokenless"},
    ]
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{port}"
    with (
        listening(port, "prometheus", f"--web.listen-address={address}", cwd=tmp_path),
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=60) as api,
    ):

        def values(query):
            answer = api.get("/query", params={"query": query})
            found = answer.json()["data"]["result"] if answer.is_success else []
            return [float(one["value"][1]) for one in found]

        def refusal():
            targets = api.get("/targets").json()["data"]["activeTargets"]
            return "".join(one["lastError"] for one in targets if one["scrapePool"] == "tokenless")

        decided = f'steelyard_decisions_total{{project="{project.name}", decision="BLOCK"}}'
        assert until(lambda: values(decided)) == [1]
        buckets = 'steelyard_request_seconds_bucket{method="GET", route="/api/runs"}'
        (median,) = values(f"histogram_quantile(0.5, {buckets})")
        assert median > 0 and values("process_resident_memory_bytes")[0] > 0
        assert "401 Unauthorized" in until(refusal)


@contextmanager
def collector(destination, *options):
    """Its address for OTLP over HTTP. It sends on in batches, with gzip."""
    port = free_port()
    receiving = ["--otlp-http-endpoint", f"127.0.0.1:{port}", "--otlp-grpc-endpoint", "127.0.0.1:0"]
    sending = ["--otlp-exporter-endpoint", destination, "--otlp-exporter-protocol", "http"]
    with listening(port, "rotel-agent", "start", *receiving, *sending, *options, stdout=DEVNULL):
        yield f"http://127.0.0.1:{port}"


def test_traces_that_come_through_a_collector_are_scored(site):
    watched = Watched(site)
    watched.rule()
    login = f"Authorization=Bearer {watched.project.token('editor')}"
    route = f"{site.url}/api/otlp/{watched.project.name}"
    with collector(route, "--otlp-exporter-custom-headers", login) as url:
        app = Application(exporter=BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
        good, bad = app.answer(), app.answer("Can I return it?", "No idea.")
        app.provider.shutdown()

        def scored():
            watched.online.catch_up()
            return watched.quality().scored == 2

        until(scored)
    assert {one.id for one in watched.online.traces()} == {good, bad}
    assert [one.id for one in watched.online.traces(only="failing")] == [bad]


def test_a_collector_takes_a_runs_spans_and_events_and_hands_them_on(project, monkeypatch):
    inflated = SimpleNamespace(requests=[])

    def receive(request):
        inflated.requests.append(replace(request, body=gzip.decompress(request.body)))
        return b""

    with serve(receive) as backend, collector(backend.url) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("STEELYARD_TELEMETRY", "on")
        result = project.run(CASES)
        assert (result.code, result.err) == (1, "")
        until(lambda: len(spans(inflated)) == 3 and len(events(inflated)) == 2)
    run, _, bad = spans(inflated)
    assert said(run)["steelyard.run.id"] == result.json["run"]
    failed = events(inflated)[1]
    assert (failed.event_name, failed.span_id) == ("gen_ai.evaluation.result", bad.span_id)
    assert said(failed)["gen_ai.evaluation.score.label"] == "fail"


def test_a_connection_outlasts_the_five_seconds_for_which_clients_keep_it(idle):
    connection, used = idle
    time.sleep(max(0, used + 6 - time.monotonic()))
    connection.request("GET", "/health")
    assert connection.getresponse().status == 200
