"""The benchmark command, at sizes too small to time anything."""

import copy
import json
import shutil
import types
from pathlib import Path

import pytest
import torch
from support.oracles.loading import ROOT, run_python

from torchdali._cli.bench.contenders import dali_is_installed
from torchdali._cli.bench.measure import climb

TINY = ["--set", "copies=1", "batch_size=4", "seconds=0.05", "runs=1"]


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    import benchmarks.__main__

    return benchmarks


@pytest.fixture
def committed(benchmarks):
    return benchmarks.results.read(benchmarks.results.COMMITTED)


def run_suite(name, folder, tmp_path, *options):
    """Returns the process and the suite's result."""
    output = tmp_path / "run.json"
    process = run_python(
        *["-m", "benchmarks", name, "--photos", folder, "--commit=abc", "--output", output],
        *options,
        CUDA_VISIBLE_DEVICES="",
    )
    assert output.exists() and output.read_text(), process.stdout + process.stderr
    return process, json.loads(output.read_text())["suites"][name]


def test_the_docs_show_the_committed_results(benchmarks, committed):
    for path, text in benchmarks.docs.pages(committed).items():
        assert path.read_text() == text, f"{path} is stale: run python -m benchmarks --write-docs"


def test_a_merged_run_reaches_the_tables_the_readme_and_the_chart(benchmarks, committed):
    headline = copy.deepcopy(committed["headline"]) | {"commit": "abc", "date": "2001-02-03"}
    headline["jobs"]["train"]["rows"][0]["rate"] = 987_654.3
    lanczos = headline | {"jobs": {"lanczos": {"title": "New", "rows": [{"wait_ms": 1.5}]}}}
    committed.pop("lanczos", None)
    merged, _ = benchmarks.results.merge(committed, {"headline": headline, "lanczos": lanczos})
    pages = {path.name: text for path, text in benchmarks.docs.pages(merged).items()}
    assert all("987,700" in pages[name] for name in ("README.md", "performance.md", "speed.svg"))
    assert "measured at commit abc on 2001-02-03" in pages["performance.md"]
    assert "| Job | Wait, ms |\n|---|--:|\n| New | 1.5 |" in pages["performance.md"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda result: result["failures"].append("wrong pixels"), "failed: wrong pixels"),
        (lambda result: result["jobs"].pop("two-cores"), "lacks two-cores"),
        (lambda result: result["jobs"]["traced"]["rows"].pop(), "lacks stock"),
    ],
)
def test_a_run_that_would_lose_figures_is_not_merged(benchmarks, committed, spoil, message):
    headline = copy.deepcopy(committed["headline"])
    spoil(headline)
    cpu = committed["cpu"] | {"commit": "abc"}
    merged, left_out = benchmarks.results.merge(committed, {"headline": headline, "cpu": cpu})
    assert merged == committed | {"cpu": cpu}
    assert left_out == {"headline": f"it {message}"}


def test_tuning_and_notes_are_kept_apart_from_the_figures(benchmarks, committed):
    rows = [
        {"loader": "torchdali", "rate": 2.0, "settings": "`num_workers=0`, `cache='gpu'`"},
        {"loader": "DALI", "rate": 1.0, "settings": "`num_threads=8`"},
    ]
    result = {"jobs": {"job": {"title": "Job", "rows": rows}}, "notes": ["One.\n  Two", "One."]}
    figures, _, folded = benchmarks.docs.section(committed["cpu"] | result).partition("<details>")
    assert "| torchdali, `cache='gpu'` | 2 |\n| DALI | 1 |" in figures
    assert "\n- One.\n- Two.\n- The versions are" in folded
    assert "| Loader | `num_workers` | `num_threads` |" in folded and "| DALI |  | 8 |" in folded


def test_the_readme_names_each_other_machine(benchmarks, committed):
    for name in "formats", "cpu":
        committed[name]["hardware"] = committed["headline"]["hardware"]
    assert "was measured on" not in benchmarks.docs.readme(committed)
    committed["formats"]["hardware"] = {"gpu": "Z9", "cpu": "Q", "cores": 3}
    text = " ".join(benchmarks.docs.readme(committed).split())
    assert "The slow case was measured on 3 Q cores and one Z9." in text


def test_a_small_ratio_does_not_show_as_zero(benchmarks):
    shown = [benchmarks.tables.cell("times_dali", ratio)[:-1] for ratio in (0.044, 0.44)]
    assert shown == ["0.04", "0.4"]


def test_figures_that_no_job_measures_are_dropped(benchmarks, committed):
    stale = copy.deepcopy(committed) | {"gone": committed["cpu"]}
    stale["cpu"]["jobs"]["gone"] = {"title": "Gone", "rows": [{"loader": "another"}]}
    assert benchmarks.results.merge(stale, {"cpu": committed["cpu"]}) == (committed, {})


def test_tuning_changes_one_setting_at_a_time_and_ignores_noise():
    rates = {(8, 0.75): 100, (8, 0.9): 102, (16, 0.75): 120, (16, 0.9): 130, (4, 0.65): 999}
    choices, tried = [{"threads": threads, "load": load} for threads, load in rates], []

    def rate_of(settings):
        tried.append(tuple(settings.values()))
        return rates[tried[-1]]

    assert climb(choices, 100, rate_of) == {"threads": 16, "load": 0.9}
    assert tried == [(8, 0.9), (16, 0.75), (16, 0.9)]
    assert climb(choices[:2], 100, rate_of) == choices[0]


def test_a_check_that_failed_ahead_of_time_stops_only_its_job(benchmarks, tmp_path):
    checks = []

    def check(job):
        checks.append(job)
        if job == "wrong":
            raise RuntimeError("the pixels differ")

    suite = types.ModuleType("suite")
    suite.JOBS, suite.measure = {"wrong": "Wrong", "right": "Right"}, lambda run, job: []
    suite.prepare = lambda run, job: benchmarks.run.once(check, job)
    run = benchmarks.run.Run(tmp_path, tmp_path, "cpu", None)
    benchmarks.__main__.prepare_all({suite: run}, [])
    with pytest.raises(RuntimeError, match="the pixels differ"):
        benchmarks.__main__.run_job(suite, run, "wrong")
    assert benchmarks.__main__.run_job(suite, run, "right") == {"title": "Right", "rows": []}
    assert sorted(checks) == ["right", "wrong"]


@pytest.mark.slow
def test_a_process_that_hangs_is_ended_at_the_limit():
    program = (
        "import time; from torchdali._cli.bench import isolation; isolation.most_seconds = 1\n"
        "isolation.in_new_process(time.sleep, 600)"
    )
    errors = run_python("-c", program).stderr
    assert "most recent call first" in errors and "BrokenProcessPool" in errors


def test_results_of_another_version_are_refused(benchmarks, tmp_path):
    (tmp_path / "run.json").write_text('{"version": 2, "suites": {}}')
    with pytest.raises(ValueError, match=r"run\.json is not a results file of version 1"):
        benchmarks.results.read(tmp_path / "run.json")


def test_every_suite_is_listed_and_states_its_method(benchmarks, capsys):
    assert benchmarks.__main__.main(["--list"]) == 0
    listing = capsys.readouterr().out
    for name in benchmarks.suites.names():
        suite = benchmarks.suites.load(name)
        summary, method = benchmarks.suites.summary_and_method(suite)
        assert f"{name}: {summary}\n" in listing
        assert method.format(**suite.SETTINGS) and callable(suite.measure)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fast", "there is no suite 'fast'"),
        ("cpu --jobs eval", "there is no job 'eval'"),
        ("cpu --set second=1", "there is no setting 'second'"),
        ("cpu --set runs=1.5", "runs takes int, not '1.5'"),
        ("cpu --set seconds=0", "seconds must be positive"),
    ],
)
def test_bad_arguments_are_named(benchmarks, capsys, arguments, message):
    with pytest.raises(SystemExit):
        benchmarks.__main__.main(arguments.split())
    assert message in capsys.readouterr().err


def test_a_missing_peer_is_noted(benchmarks, monkeypatch, tmp_path):
    run = benchmarks.run.Run(tmp_path, tmp_path, "cpu", None)
    monkeypatch.setattr(benchmarks.run, "dali_is_installed", lambda: False)
    assert run.present([benchmarks.run.DALI]) == []
    assert run.notes == ["DALI is not installed, and is left out."]


@pytest.mark.large
@pytest.mark.slow
def test_a_suite_beside_its_peers(folder, tmp_path):
    process, result = run_suite("cpu", folder, tmp_path, "--jobs=web-mix", *TINY)
    assert process.returncode == 0, process.stderr
    assert "on 23 files, of which 0 took the Pillow path" in result["notes"][1]
    assert (result["commit"], result["hardware"]["gpu"]) == ("abc", None)
    assert result["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    ours, *peers = result["jobs"]["web-mix"]["rows"]
    assert [row["loader"] for row in peers] == [*["DALI"] * dali_is_installed(), "stock"]
    assert ours["times_stock"] == pytest.approx(ours["rate"] / peers[-1]["rate"], abs=1e-3)


@pytest.mark.large
@pytest.mark.slow
def test_regression_notices_a_baseline_with_other_batches(folder, tmp_path):
    package = Path(shutil.copytree(ROOT / "torchdali", tmp_path / "baseline" / "torchdali"))
    with open(package / "__init__.py", "a") as file:
        file.write(
            "\nimport torch\ntorch.manual_seed = lambda _, seed=torch.manual_seed: seed(2)\n"
        )
    options = ["--baseline", package.parent, "--jobs", "compiled", "pipeline", *TINY]
    process, result = run_suite("regression", folder, tmp_path, *options)
    assert (process.returncode, result["failures"]) == (1, ["compiled: the first batches differ"])
    ours, theirs = result["jobs"]["pipeline"]["rows"]
    assert ours["times_baseline"] == ours["rate"] / theirs["rate"]


@pytest.mark.large
@pytest.mark.slow
def test_training_on_the_traced_route_gives_the_stock_losses(folder, tmp_path):
    import timm

    torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "weights.pth")
    settings = ["epochs=2", "repeats=1", "batch_size=7", "size=32"]
    weights = f"weights={tmp_path / 'weights.pth'}"
    _, result = run_suite("fine-tune", folder, tmp_path, "--set", weights, *settings)
    traced = result["jobs"]["fine-tune"]["rows"][1]
    assert (traced["loader"], traced["steps_with_the_stock_loss"]) == ("Traced route", "6 of 6")
