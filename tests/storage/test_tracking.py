import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from catfit import CatfitError
from catfit.storage.tracking import Record, Store, Tracker
from tests.support import search_mlflow_runs


@pytest.fixture
def store(tracking_uri):
    return Store.from_environment("runs")


def test_repeated_publish_adds_only_new_children(store):
    parent, children = Record("a", "parent"), [Record("a-0", "first"), Record("a-1", "second")]
    run_id = Tracker(store).publish(parent, children[:1])
    assert Tracker(store).publish(parent, children) == run_id
    names = sorted(run.info.run_name for run in search_mlflow_runs(store.uri)[1])
    assert names == ["first", "parent", "second"]


def test_repeated_publish_adds_only_new_steps_of_a_series(store):
    record = Record("a", "parent", series={"curve": [(1, 5.0)]}, status="RUNNING")
    run_id = Tracker(store).publish(record)
    Tracker(store).publish(replace(record, series={"curve": [(1, 5.0), (4, 3.0)]}))
    history = search_mlflow_runs(store.uri)[0].get_metric_history(run_id, "curve")
    assert [(metric.step, metric.value) for metric in history] == [(1, 5), (4, 3)]


def test_missing_and_infinite_metrics_are_omitted(store):
    metrics = {"finite": 2, "missing": None, "infinite": float("inf")}
    run_id = Tracker(store).publish(Record("a", "parent", metrics=metrics))
    assert search_mlflow_runs(store.uri)[0].get_run(run_id).data.metrics == {"finite": 2}


def test_invalid_characters_in_keys_are_replaced(store):
    run_id = Tracker(store).publish(Record("a", "a", {"w[1]": 2}, metrics={"p(correct)": 0.5}))
    data = search_mlflow_runs(store.uri)[0].get_run(run_id).data
    assert (data.params, data.metrics) == ({"w_1_": "2"}, {"p_correct_": 0.5})


class RetryAfterHandler(BaseHTTPRequestHandler):
    """Responds to the first request with 429 and `Retry-After: 2`, and to later ones with 403."""

    def do_GET(self):
        self.server.request_times.append(time.monotonic())
        self.send_response(429 if len(self.server.request_times) == 1 else 403)
        self.send_header("Retry-After", "2")
        self.end_headers()


@pytest.mark.parametrize("wait_for_server", [True, False])
def test_retry_after_is_respected_only_when_waiting_for_the_server(wait_for_server):
    with HTTPServer(("127.0.0.1", 0), RetryAfterHandler) as server:
        server.request_times = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        store = Store(f"http://127.0.0.1:{server.server_port}")
        try:
            with pytest.raises(Exception, match="error code 403"):
                Tracker(store, wait_for_server=wait_for_server)
        finally:
            server.shutdown()
    first_time, second_time = server.request_times
    assert (second_time - first_time >= 2) == wait_for_server


@pytest.mark.parametrize("name", ["what?x", "p%20q"])
def test_path_that_mlflow_would_misread_is_rejected(tmp_path, name):
    with pytest.raises(CatfitError, match="misreads"):
        Tracker(Store.from_environment(name))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("postgresql://me:hunter2@db:5432/mlflow", "postgresql://db:5432/mlflow"),
        ("postgresql://mlflow:mlflow@mlflow/mlflow", "postgresql://mlflow/mlflow"),
        ("postgresql://me:hun ter2@db/mlflow", "postgresql://db/mlflow"),
        ("https://me:hun@ter2/x@host/", "https://host/"),
        ("https://me:lab@2024@lab.example/", "https://lab.example/"),
        ("https://token@host/", "https://host/"),
        ("mysql://db:1/x?password=hun@ter2&a=1", "mysql://db:1/x?password=***&a=1"),
        ("mysql://db/lab?user=lab&password=lab", "mysql://db/lab?user=lab&password=***"),
        ("sqlite:////home/jo@uni.example/mlflow.db", "sqlite:////home/jo@uni.example/mlflow.db"),
    ],
)
def test_only_credentials_are_removed_from_a_uri(uri, expected):
    assert Store(uri).redacted_uri == expected
    assert (
        Store(uri).redact_credentials(f"cannot reach {uri} now") == f"cannot reach {expected} now"
    )


def test_user_name_equal_to_the_password_is_not_masked():
    message = 'password authentication failed for user "postgres"'
    assert Store("postgresql://postgres:postgres@db/x").redact_credentials(message) == message


def test_password_in_a_reencoded_url_is_removed():
    redacted = Store("https://me:a b@host").redact_credentials("GET https://me:a%20b@host/api")
    assert redacted == "GET https://host/api"


def test_password_fragment_parsed_as_a_host_is_masked():
    redacted = Store("postgresql://me:p@ss123@db/x").redact_credentials('no host "ss123@db"')
    assert redacted == 'no host "***@db"'
