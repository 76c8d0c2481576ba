"""Builds the package and installs it as a user would. It needs a package index, so it runs only with `-m release`."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.production.processes import ROOT

pytestmark = pytest.mark.release
PACKAGES = ("sot", "guards", "opcodes")

TYPED_USE = """
import sot

@sot.symbolic_translate
def bare(x: int, *, scale: float = 1.0) -> str:
    return str(x * scale)

class Model:
    @sot.symbolic_translate(fullgraph=True, verify=True)
    def forward(self, x: int) -> float:
        return x / 2

reveal_type(bare)
reveal_type(Model().forward)
reveal_type(sot.stats(bare).calls)
bare("text")
"""


def call(*command, cwd=None, check=True, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        call(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    (built,) = folder.iterdir()
    return built


def test_the_wheel_is_pure_and_holds_the_three_packages_whole(wheel, repository):
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == set(call("git", "ls-files", *PACKAGES, cwd=repository).split())
    assert {f"{package}/py.typed" for package in PACKAGES} <= shipped


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_quick_start_with_no_compiler(source, wheel, repository, tmp_path):
    programs, elsewhere = tmp_path / "environment/bin", tmp_path / "elsewhere"
    call(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    (programs / "git").symlink_to(shutil.which("git"))  # The only program on the path, beside Python.
    python, bare = programs / "python", {"PATH": str(programs), "SOT_CACHE_DIR": str(tmp_path / "cache")}
    requirement = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, **bare)

    elsewhere.mkdir()
    shutil.copy(ROOT / "examples/quickstart.py", elsewhere)
    shown = call(python, "quickstart.py", cwd=elsewhere, **bare)
    assert "same answer: True" in shown and "softmax: 1 graph, 0 breaks" in shown and " native " in shown
    assert call(python, "-c", "import sot; print(sot.__file__)", cwd=elsewhere).startswith(str(programs.parent))

    if source == "wheel":
        pytest.importorskip("mypy")
        (elsewhere / "typed.py").write_text(TYPED_USE)
        mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "typed.py")
        bare_type, method_type, count_type, error, _ = (
            call(*mypy, cwd=elsewhere, check=False).replace("builtins.", "").splitlines()
        )
        assert bare_type.endswith('"def (x: int, *, scale: float =) -> str"')
        assert method_type.endswith('"def (x: int) -> float"') and count_type.endswith('"int"')
        assert error.endswith("[arg-type]")
