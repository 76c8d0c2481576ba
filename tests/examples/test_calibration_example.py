import numpy as np

from examples import calibration


def test_it_recovers_the_parameters():
    found = calibration.recover(calibration.simulate(calibration.TRUTH))
    np.testing.assert_allclose(found, calibration.TRUTH, rtol=1e-3)
