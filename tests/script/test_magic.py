"""`%%sot` in a real kernel of our own."""

import os
import sys

import pytest

from tests.production.processes import ROOT

jupyter_client = pytest.importorskip("jupyter_client")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    manager = jupyter_client.KernelManager(connection_file=str(folder / "connection.json"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(cwd=folder, env={**os.environ, "PYTHONPATH": str(ROOT), "IPYTHONDIR": str(folder)})
    client = manager.client()

    def run(cell):
        """Gives the reply, and the text that the cell showed."""
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)["content"]
        contents = [message["content"] for message in messages]
        return reply, "".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in contents)

    try:
        client.start_channels()
        client.wait_for_ready(120)
        assert run("%load_ext sot\nimport numpy as np")[0]["status"] == "ok"
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_cell_is_compiled_shares_its_globals_and_shows_its_last_value(run):
    run("x = np.arange(10.0)\ndef double(value): return 2 * value")
    cell = (
        "%%sot --report 'my page.html'\ntotal = 0\nfor i in range(10):\n    total += double(x[i])\nprint(i)\nint(total)"
    )
    assert run(cell)[1] == "9\n90"
    assert run("page = open('my page.html', encoding='utf-8').read(); '1 graph, 0 breaks' in page, i")[1] == "(True, 9)"
    assert run("%%sot\n%pwd\ntotal;")[1] == run("%%sot\n# Nothing.")[1] == ""


def test_an_error_shows_the_cells_line(run):
    reply, _ = run("%%sot\nfor i in range(20):\n    np.arange(3)[i]")
    assert reply["ename"] == "IndexError" and "arange" in reply["traceback"][-2]
    assert "baseline" not in "".join(reply["traceback"])


def test_an_unknown_option_is_refused(run):
    reply, shown = run("%%sot --fast\nprint('ran')")
    assert reply["status"] == "error" and "takes only --report FILE" in shown and "ran" not in shown
