"""`catfit.sync` against a real MLflow store."""

import json
import shutil
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import catfit
from tests.storage.support import STORED_RUN, STORED_RUN_MLFLOW_RUN_COUNT
from tests.support import search_mlflow_runs

pytestmark = pytest.mark.usefixtures("tracking_uri")


def add_nested_run(directory):
    shutil.copytree(STORED_RUN, directory)
    manifest_path = directory / "run.json"
    manifest = json.loads(manifest_path.read_text()) | {"run_id": directory.name}
    manifest_path.write_text(json.dumps(manifest))


def list_parent_ids(tracking_uri):
    """Return the parent id of each active child run."""
    tags = (run.data.tags for run in search_mlflow_runs(tracking_uri)[1])
    return list(filter(None, (run_tags.get("mlflow.parentRunId") for run_tags in tags)))


def test_nested_runs_are_published_at_any_depth(run_directory, tracking_uri):
    names = ["fits/first", "fits/first/real/second", "third"]
    for name in names:
        add_nested_run(run_directory / name)
    assert catfit.sync(run_directory).finished
    runs = search_mlflow_runs(tracking_uri)[1]
    assert len(runs) == 4 * STORED_RUN_MLFLOW_RUN_COUNT
    assert {run.data.tags.get("catfit.folder") for run in runs} - {None} == {
        str(run_directory.resolve() / name) for name in ["", *names]
    }


def test_unfinished_nested_run_is_reported(run_directory):
    add_nested_run(run_directory / "fits/first")
    (run_directory / "fits/first/summary.json").unlink()
    assert not catfit.sync(run_directory).finished


def test_deleted_and_truncated_artifacts_are_uploaded_again(run_directory):
    run_id = catfit.sync(run_directory).mlflow_run_id
    artifact_directory = Path("runs/mlflow-artifacts", run_id, "artifacts")
    (artifact_directory / "report.html").unlink()
    (artifact_directory / "summary.json").write_text("")
    catfit.sync(run_directory)
    for name in ("report.html", "summary.json"):
        assert (artifact_directory / name).read_bytes() == (run_directory / name).read_bytes()


def test_deleted_parent_is_restored_without_duplicate_children(run_directory, tracking_uri):
    run_id = catfit.sync(run_directory).mlflow_run_id
    search_mlflow_runs(tracking_uri)[0].delete_run(run_id)
    assert catfit.sync(run_directory).mlflow_run_id == run_id
    assert len(search_mlflow_runs(tracking_uri)[1]) == STORED_RUN_MLFLOW_RUN_COUNT


def test_children_of_a_permanently_deleted_parent_get_the_new_parent(run_directory, tracking_uri):
    deleted_id = catfit.sync(run_directory).mlflow_run_id
    store = search_mlflow_runs(tracking_uri)[0]._tracking_client.store
    store._hard_delete_run(deleted_id)  # what `mlflow gc` calls
    run_id = catfit.sync(run_directory).mlflow_run_id
    assert run_id != deleted_id
    assert list_parent_ids(tracking_uri) == [run_id] * (STORED_RUN_MLFLOW_RUN_COUNT - 1)


def test_moved_store_reads_and_writes_artifacts_at_its_new_path(run_directory, monkeypatch):
    old_run_id = catfit.sync(run_directory).mlflow_run_id
    add_nested_run(Path("second").resolve())
    Path("new # é").mkdir()
    Path("runs").rename("new # é/runs")
    monkeypatch.chdir("new # é")
    new_run_id = catfit.sync("../second").mlflow_run_id
    client = search_mlflow_runs(f"sqlite:///{Path.cwd()}/runs/mlflow.db")[0]
    for run_id in (old_run_id, new_run_id):
        assert "report.html" in [artifact.path for artifact in client.list_artifacts(run_id)]
    assert not Path("../runs").exists()


class RateLimitingProxy(BaseHTTPRequestHandler):
    """Responds with 429 to the first request for each endpoint, and forwards the others."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, content, endpoint = 429, b"", urlsplit(self.path).path
        if endpoint in self.server.limited_endpoints:
            with closing(HTTPConnection(self.server.upstream)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                status, content = response.status, response.read()
        self.server.limited_endpoints.add(endpoint)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST


@pytest.mark.slow
def test_rate_limited_requests_are_retried(run_directory, tracking_uri, monkeypatch):
    with catfit.ui(port=0) as server, HTTPServer(("127.0.0.1", 0), RateLimitingProxy) as proxy:
        proxy.upstream, proxy.limited_endpoints = urlsplit(server.url).netloc, set()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{proxy.server_port}")
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            catfit.sync(run_directory)
        finally:
            proxy.shutdown()
    assert "/api/2.0/mlflow/runs/create" in proxy.limited_endpoints
    statuses = [run.info.status for run in search_mlflow_runs(tracking_uri)[1]]
    assert statuses == ["FINISHED"] * STORED_RUN_MLFLOW_RUN_COUNT


def test_error_does_not_reveal_a_password_that_occurs_in_the_uri(run_directory, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql+absent://me:mlflow@127.0.0.1/mlflow")
    with pytest.raises(catfit.CatfitError, match=r"at postgresql\+absent://127.0.0.1/mlflow: "):
        catfit.sync(run_directory)
