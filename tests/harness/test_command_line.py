import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import cli, memory


def run(capsys, *args):
    code = cli.main([*map(str, args), "--json"])
    output = capsys.readouterr()
    return code, json.loads(output.out), output.err


def test_a_timed_run_writes_a_table_json_and_a_plot(tmp_path):
    figures, picture = tmp_path / "run.json", tmp_path / "run.png"
    command = [sys.executable, "-m", "benchmarks", "-k", "tiny_call", "--quick", "--json", figures, "--plot", picture]
    done = subprocess.run(command, cwd=Path(cli.__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "MALLOC_MMAP_MAX_=0" in done.stdout
    assert "1 of 1 right, 1 whole" in done.stdout
    (row,) = json.loads(figures.read_text())["programs"]
    assert (row["name"], row["answer"], row["graphs"], row["breaks"]) == ("tiny_call", "exact", 1, 0)
    assert row["speedup"] == row["seconds"]["plain"] / row["seconds"]["captured"]
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_check_only_gives_a_breaks_reason(capsys):
    code, results, text = run(capsys, "-k", "graph_break", "--check-only", "--backend", "numpy")
    (row,) = results["programs"]
    assert (code, row["answer"], row["whole"]) == (0, "exact", False)
    assert "seconds" not in row
    assert "crc32" in text


def test_a_crash_or_a_hang_costs_one_row(tmp_path, add_program, capsys):
    add_program("crash", "import os\ndef kernel(alpha, x): os.kill(os.getpid(), 9)")
    add_program("error", "def kernel(alpha, x): return x[100]")
    add_program("hang", "import time\ndef kernel(alpha, x): time.sleep(600)")
    add_program("sound")
    code, results, text = run(capsys, "--npbench", tmp_path, "--check-only", "--plain-timeout", 1)
    assert code == 1
    assert [row["status"] for row in results["programs"]] == ["failed", "failed", "skipped", "ok"]
    assert "signal 9" in text
    assert "IndexError" in text
    assert "1 of 3 right, 1 whole; 1 skipped" in text


def test_compile_time_is_given_cold_and_cached(tmp_path, add_program, capsys):
    add_program("scale")
    code, results, text = run(capsys, "--npbench", tmp_path, "--compile-time")
    assert code == 0
    assert results["summary"]["median"]["cached"]["added"] == results["programs"][0]["cached"]["added"]
    assert "median, cold" in text


@pytest.mark.skipif(not memory.available(), reason="needs Linux")
def test_scaling_uses_ten_times_the_data(capsys):
    code, results, text = run(capsys, "-k", "edit_distance", "--scaling", "--quick")
    (row,) = results["programs"]
    assert code == 0, text
    assert row["large"]["plain"]["peak"] > row["small"]["plain"]["peak"]
    assert "median growth of compile time" in text


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--npbench", "missing"], "missing is not a folder"),
        (["--npbench", "."], "not a checkout of NPBench"),
        (["-k", "nonesuch"], "'nonesuch' matches no program"),
        (["--preset", "M"], "--preset needs --npbench"),
        (["--json", "missing/run.json"], "cannot write"),
        (["--plot", "run.txt"], "must end in"),
        (["--peers", "nonesuch"], "the installed peers are"),
        (["--peers", "dace"], "needs --npbench"),
        (["--peer-cache", "missing"], "is not a folder"),
        (["--memory", "--limits"], "timed run only"),
        (["--memory", "--plot"], "timed run only"),
        (["--timeout", "0"], "not a positive number"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(tmp_path, monkeypatch, capsys, args, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        cli.main(args)
    assert message in capsys.readouterr().err
