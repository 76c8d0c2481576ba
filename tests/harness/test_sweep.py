"""The sweep's harness. Nothing here depends on how long anything takes."""

from benchmarks.sweep import cli, measuring
from benchmarks.sweep.cases import read_record
from benchmarks.sweep.inputs import Variant
from benchmarks.sweep.measuring import Measurement, measure


def test_a_sweep_resumes_and_repeats_only_failures(tmp_path, monkeypatch, capsys):
    asked, record = [], tmp_path / "sweep.jsonl"

    def pretend(source, variant):
        asked.append(variant.dtype)
        return Measurement(1.0, 2.0 if asked == ["uint8"] else 0.5)

    monkeypatch.setattr(cli, "measure", pretend)
    args = ["scalars", "-k", "x // s", "-v", "uint8,random", "-v", "int64,random", "--record", str(record)]
    assert cli.main([*args, "--seconds", "0"]) == 3
    assert "2 cases are left" in capsys.readouterr().out
    assert (cli.main(args), cli.main(args), asked) == (1, 1, ["uint8", "int64"])
    assert "1 below 0.8x" in capsys.readouterr().out
    assert (cli.main([*args, "--again"]), asked) == (0, ["uint8", "int64", "uint8"])
    assert [found.ratio for found in read_record(record).values()] == [2.0, 2.0]


def test_a_case_is_checked_before_it_is_timed(monkeypatch):
    variant = Variant(shape="tiny")
    assert measure("x << s", variant).is_refused
    assert measure("z[r] = 0", variant).fault == ""
    monkeypatch.setattr(measuring, "_captured", lambda *_: lambda r, z: None)
    assert measure("z[r] = 0", variant).fault.startswith("wrong")


def test_only_a_tiny_call_has_an_allowance():
    assert not Measurement(0.2e-6, 0.35e-6).fails
    assert Measurement(0.2e-6, 0.5e-6).fails
    assert Measurement(2e-6, 2.6e-6).fails
    assert Measurement(1.0, 1.0, plain_peak=32 << 20, captured_peak=64 << 20).fails
