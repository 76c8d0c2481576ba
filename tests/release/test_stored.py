"""What a released version stored still opens, and gives what it gave then.

To add a release, run this file with that version on the path: `python test_stored.py stored/COMMIT.pickle`.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import sot
from sot import nn

IMAGES = np.linspace(-1, 1, 128, dtype=np.float32).reshape(2, 1, 8, 8)
RELEASES = sorted((Path(__file__).parent / "stored").glob("*.pickle"))


def new_model():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.GELU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(18, 3)
    return nn.Sequential(*layers).eval()


def things():
    spec = sot.InputSpec([None, 1, 8, 8], name="images")
    return {
        "layers": new_model(),
        "decorated layers": sot.symbolic_translate(new_model(), input_spec=[spec], fullgraph=True),
        "decorated function": sot.symbolic_translate(np.linalg.norm, dynamic=True, background=True),
        "state_dict": new_model().state_dict(),
        "spec": spec,
        "wrapper": sot.TensorWrapper(IMAGES),
    }


def observed(thing):
    if isinstance(thing, sot.InputSpec):
        return repr(thing)
    if isinstance(thing, dict):
        model = new_model()
        model.load_state_dict(thing)
        return model(IMAGES)
    return thing.unwrap() if isinstance(thing, sot.TensorWrapper) else thing(IMAGES)


def test_there_is_a_release():
    assert RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
@pytest.mark.parametrize("name", things())
def test_it_opens(release, name):
    stored, expected = pickle.loads(release.read_bytes())[name]
    thing = pickle.loads(stored)
    for each in (thing, pickle.loads(pickle.dumps(thing))):
        found = observed(each)
        assert found == expected if isinstance(found, str) else np.allclose(found, expected, atol=1e-5)


if __name__ == "__main__":
    made = {name: (pickle.dumps(thing), observed(thing)) for name, thing in things().items()}
    Path(sys.argv[1]).write_bytes(pickle.dumps(made))
