"""The output of `catfit fit`, with real Ray and MLflow."""

import base64
import ipaddress
import json
import re
import subprocess
import sys
from collections import Counter
from urllib.request import urlopen
from xml.etree import ElementTree

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import catfit
from tests.cli.support import invoke_command, invoke_command_json
from tests.support import (
    find_live_processes,
    launch_command,
    read_sorted_table,
    run_command_json,
    search_mlflow_runs,
    snapshot_directory,
    wait_for_exit,
    wait_until,
)

HUMAN_VALUES = {
    "accuracy_first_block": 0.78,
    "accuracy_last_block": 0.91,
    "sd_first_half": 0.43,
    "sd_second_half": 0.33,
}


def compute_loss(statistics):
    return sum(((statistics[name] - value) / 0.02) ** 2 for name, value in HUMAN_VALUES.items())


def is_loopback(address):
    parsed = ipaddress.ip_address(address.ip)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


@pytest.fixture(scope="module")
def candidates(ray_fit):
    return read_sorted_table(ray_fit.run_directory).to_pylist()


@pytest.fixture(scope="module")
def top_finalists(ray_fit):
    finalists = read_sorted_table(ray_fit.run_directory, "finalists").to_pylist()
    return sorted(finalists, key=lambda row: row["loss"])[:8]


@pytest.fixture(scope="module")
def runoff(ray_fit):
    return pq.read_table(ray_fit.run_directory / "runoff.parquet").to_pydict()


@pytest.fixture(scope="module")
def mlflow_parent(ray_fit):
    """An MLflow client, and the fit's parent run."""
    client, runs = search_mlflow_runs(ray_fit.tracking_uri)
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    return client, parent


@pytest.mark.slow
def test_default_fit_meets_human_targets():
    result = run_command_json("fit")
    assert result["best"]["loss"] <= 0.5
    parameters = result["best"]["parameters"]
    simulation = catfit.simulate("mlga-distrib", parameters, replications=10_000, seed=77)
    assert simulation.runaways == 0
    assert compute_loss(simulation.statistics) <= 0.5
    assert any("unconstrained" in finding for finding in result["findings"])


def test_every_candidate_is_stored(ray_fit, candidates):
    assert [(row["start"], row["number"]) for row in candidates] == list(np.ndindex(3, 200))
    assert {(row["fit_id"], row["replications"]) for row in candidates} == {(0, 2048)}
    assert candidates[0].keys() >= {*ray_fit.result["best"]["parameters"], "push_slope"}


def test_diverged_candidates_are_counted(ray_fit, candidates):
    counts = Counter(row["status"] for row in candidates)
    assert counts["runaway"] == ray_fit.result["runaway_candidates"] > 0


def test_candidate_loss_follows_from_its_statistics(candidates):
    for row in candidates:
        assert row["loss"] == (np.inf if row["runaways"] else pytest.approx(compute_loss(row)))


def test_runoff_has_top_finalists(runoff, top_finalists):
    assert runoff["number"] == [row["number"] for row in top_finalists]


def test_best_fit_is_runoff_winner_unless_refined(ray_fit, runoff, top_finalists):
    best, winner = ray_fit.result["best"], top_finalists[np.argmin(runoff["loss"])]
    winner_parameters = {name: winner[name] for name in best["parameters"]}
    assert best["refined"] != (best["parameters"] == winner_parameters)
    assert best["refined"] or (winner["start"], winner["number"]) == (best["start"], best["number"])


def test_each_selection_stage_uses_fresh_replications(ray_fit, runoff, top_finalists):
    best, winner = ray_fit.result["best"], top_finalists[np.argmin(runoff["loss"])]
    assert len({winner["search_loss"], winner["loss"], min(runoff["loss"]), best["loss"]}) == 4


def test_best_loss_follows_from_reported_statistics(ray_fit):
    best = ray_fit.result["best"]
    assert best["loss"] == pytest.approx(compute_loss(best["statistics"]))


def test_stored_replications_give_reported_mean_and_standard_error(ray_fit):
    best, name = ray_fit.result["best"], "accuracy_first_block"
    values = pq.read_table(ray_fit.run_directory / "winner_replications.parquet")[name].to_numpy()
    assert values.mean() == pytest.approx(best["statistics"][name])
    assert values.std() / np.sqrt(1000) == pytest.approx(best["standard_errors"][name], rel=0.25)


def test_summary_file_is_printed_result(ray_fit):
    summary = json.loads((ray_fit.run_directory / "summary.json").read_text())
    assert summary | {"folder": str(ray_fit.run_directory)} == ray_fit.result


def test_report_is_self_contained(ray_fit):
    page = (ray_fit.run_directory / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 6
    for source in sources:
        svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_report_shows_statistics_of_best_fit(ray_fit):
    page = (ray_fit.run_directory / "report.html").read_text()
    assert f"{ray_fit.result['best']['statistics']['sd_first_half']:.4f}" in page


def test_mlflow_has_finished_parent_and_child_runs(ray_fit):
    _, runs = search_mlflow_runs(ray_fit.tracking_uri)
    kinds = Counter(run.data.tags["catfit.kind"] for run in runs)
    assert kinds == {"fit": 1, "start": 3, "finalist": 6}
    assert {run.info.status for run in runs} == {"FINISHED"}


def test_mlflow_parent_has_best_fit_and_settings(ray_fit, mlflow_parent):
    best, (_, parent) = ray_fit.result["best"], mlflow_parent
    assert parent.data.metrics["loss"] == best["loss"]
    assert float(parent.data.params["v_c"]) == best["parameters"]["v_c"]
    assert parent.data.params["search.starts"] == "3"


def test_mlflow_parent_has_report_and_figures(mlflow_parent):
    client, parent = mlflow_parent
    paths = {artifact.path for artifact in client.list_artifacts(parent.info.run_id)}
    assert paths >= {"report.html", "push_table.svg"}


def test_mlflow_parent_has_running_minimum_of_loss(mlflow_parent, candidates):
    client, parent = mlflow_parent
    running_minimum = np.minimum.accumulate([row["loss"] for row in candidates])
    history = client.get_metric_history(parent.info.run_id, "best_loss_so_far")
    assert len(history) == len(set(running_minimum) - {np.inf})
    assert all(point.value == running_minimum[point.step - 1] for point in history)


def test_finished_run_is_reused_without_writing(ray_fit, monkeypatch):
    monkeypatch.chdir(ray_fit.working_directory)
    snapshot = snapshot_directory("run")
    assert invoke_command_json("fit", ray_fit.study_file, "--out", "run") == ray_fit.result
    assert snapshot_directory("run") == snapshot
    assert len(search_mlflow_runs(ray_fit.tracking_uri)[1]) == 10


def test_text_output_summarises_acceptable_fits(ray_fit, monkeypatch):
    monkeypatch.chdir(ray_fit.working_directory)
    assert "acceptable fits" in invoke_command("fit", ray_fit.study_file, "--out", "run")


def test_local_run_uses_only_loopback(ray_fit, proxy):
    assert sum(socket.status == psutil.CONN_LISTEN for socket in ray_fit.sockets) >= 3
    addresses = {address for socket in ray_fit.sockets for address in (socket.laddr, socket.raddr)}
    assert [address for address in addresses if address and not is_loopback(address)] == []
    assert proxy.requests == []


def test_local_run_leaves_no_process(ray_fit):
    assert ray_fit.process_count >= 5
    assert ray_fit.leaked_processes == []


def test_proxy_records_request(proxy):
    """The request URL is the proxy's address, so no other host is contacted."""
    script = f"import requests; requests.get('{proxy.settings['http_proxy']}/probe')"
    environment = {"http_proxy": proxy.settings["http_proxy"]}
    subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert proxy.requests.pop().startswith("GET http://127.0.0.1")


@pytest.mark.slow
def test_ui_serves_run_on_loopback_and_leaves_no_process(ray_fit, proxy):
    process = launch_command("ui", cwd=ray_fit.working_directory, **proxy.settings)
    try:
        link = process.stdout.readline()
        server, experiment_id = re.fullmatch(r"(.*)/#/experiments/(\d+)/runs\?.*\n", link).groups()
        url = f"{server}/api/2.0/mlflow/experiments/get?experiment_id={experiment_id}"
        with urlopen(url) as response:
            assert json.load(response)["experiment"]["name"] == "catfit"
        bound_addresses = {
            socket.laddr.ip
            for member in find_live_processes(process)
            for socket in member.net_connections("inet")
        }
        assert bound_addresses == {"127.0.0.1"}
    finally:
        process.kill()
    wait_for_exit(process, -9)
    wait_until(lambda: not find_live_processes(process), 10)
    assert proxy.requests == []
