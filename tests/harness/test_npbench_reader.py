import numpy as np
import pytest

from benchmarks import npbench


@pytest.mark.parametrize(("preset", "size"), [("S", 8), ("M", 80)])
def test_a_program_gets_its_presets_data_every_time(tmp_path, add_program, preset, size):
    add_program("scale", norm_error=1e-3)
    program, again = (npbench.load(tmp_path, "scale", preset) for _ in range(2))
    alpha, x = again.args
    assert (alpha, x.shape, program.norm_tolerance) == (2.0, (size,), 1e-3)
    np.testing.assert_array_equal(program.function(*program.args), 2 * x + 1)


def test_one_initialised_value_is_not_unpacked(tmp_path, add_program):
    init = {"func_name": "make", "input_args": ["N"], "output_args": ["x"]}
    add_program("single", initialise="def make(n): return [0] * n", init=init, input_args=["N", "x"])
    assert npbench.load(tmp_path, "single", "S").args == (8, [0] * 8)


def test_a_program_may_need_no_initialisation(tmp_path, add_program):
    add_program("bare", init=None, input_args=["N", "N"])
    assert npbench.load(tmp_path, "bare", "S").args == (8, 8)


def test_faults_in_a_checkout_are_named(tmp_path, add_program):
    add_program("scale")
    with pytest.raises(npbench.CheckoutError, match="no preset L; it has S, M"):
        npbench.load(tmp_path, "scale", "L")
    next(tmp_path.rglob("scale_numpy.py")).unlink()
    with pytest.raises(npbench.CheckoutError, match=r"scale_numpy\.py is missing"):
        npbench.load(tmp_path, "scale", "S")
    (tmp_path / "bench_info" / "scale.json").write_text("{")
    with pytest.raises(npbench.CheckoutError, match="not a benchmark description"):
        npbench.load(tmp_path, "scale", "S")
