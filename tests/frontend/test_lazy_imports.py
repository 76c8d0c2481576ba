import sys
import types

import numpy as np
import pytest

import sot

pytestmark = pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with Python 3.15")


@pytest.mark.parametrize("use", ["factor", "holder.factor"])
def test_a_lazy_import_happens_at_its_first_use_and_then_costs_no_break(use, tmp_path, monkeypatch, capsys):
    (tmp_path / "put_off.py").write_text("print('imported')\nfactor = 3.0")
    monkeypatch.syspath_prepend(tmp_path)
    holder = types.ModuleType("holder")
    holder.holder = holder
    exec(f"lazy from put_off import factor\ndef scale(x, wanted): return x * {use} if wanted else x", vars(holder))
    scale, x = sot.symbolic_translate(holder.scale), np.ones(2)
    try:
        assert scale(x, False) is x and capsys.readouterr().out == ""
        assert [scale(x, True).tolist() for _ in range(2)] == [[3, 3]] * 2 and capsys.readouterr().out == "imported\n"
        assert sot.stats(scale).breaks == 1 and not sot.explain(scale, x, True).breaks
    finally:
        sys.modules.pop("put_off", None)
