import os
from pathlib import Path

import pytest

from sot import settings


@pytest.fixture(autouse=True)
def clean(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("SOT_", "OMP_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(settings, "_complaints", set())
    monkeypatch.setattr(settings, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(settings, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)


@pytest.mark.parametrize(
    ("name", "text", "read", "expected"),
    [
        ("SOT_STRICT", "On", settings.strict, True),
        ("SOT_STRICT", "false", settings.strict, False),
        ("SOT_DISABLE", " 1 ", settings.disabled, True),
        ("SOT_DISABLE", "0", settings.disabled, False),
        ("SOT_LOG", "true", settings.log_level, 1),
        ("SOT_LOG", "0", settings.log_level, 0),
        ("SOT_LOG", "2", settings.log_level, 2),
        ("SOT_LOG", "9", settings.log_level, 3),
        ("SOT_NUM_THREADS", "3", settings.thread_count, 3),
        ("OMP_NUM_THREADS", "4,2", settings.thread_count, 4),
        ("OMP_NUM_THREADS", "many", settings.thread_count, 12),
        ("SOT_CACHE_DIR", "", settings.cache_dir, None),
        ("SOT_CACHE_DIR", "off", settings.cache_dir, None),
        ("SOT_CACHE_DIR", "~/Code", settings.cache_dir, Path.home() / "Code"),
        ("XDG_CACHE_HOME", os.path.abspath("/caches"), settings.cache_dir, Path("/caches/sot").absolute()),
        ("SOT_PROFILE", "/traces/a.json", settings.profile_path, Path("/traces/a.json").absolute()),
    ],
)
def test_good_values(monkeypatch, capsys, name, text, read, expected):
    monkeypatch.setenv(name, text)
    assert read() == expected
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("SOT_STRICT", "maybe", settings.strict),
        ("SOT_LOG", "-1", settings.log_level),
        ("SOT_NUM_THREADS", "0", settings.thread_count),
        ("SOT_NUM_THREADS", "2.5", settings.thread_count),
        ("SOT_PROFILE", "1", settings.profile_path),
    ],
)
def test_a_bad_value_gets_one_message_and_the_default(monkeypatch, capsys, name, text, read):
    default = read()
    monkeypatch.setenv(name, text)
    assert read() == read() == default
    (message,) = capsys.readouterr().err.splitlines()
    assert f"{name}={text!r}" in message


def test_our_thread_count_comes_first(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setenv("SOT_NUM_THREADS", "7")
    assert settings.thread_count() == 7


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 12),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "800000 100000"}, 2),
        ("4:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 12),
    ],
)
def test_a_container_quota_caps_the_threads(tmp_path, membership, files, expected):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert settings.thread_count() == expected
