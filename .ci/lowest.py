"""Prints a pin of the lowest version that the installed `sot` allows, for each dependency and for `onnx`."""

from importlib.metadata import requires

from packaging.requirements import Requirement

for requirement in map(Requirement, requires("sot-jit")):
    if requirement.marker is None or requirement.marker.evaluate({"extra": "onnx"}):
        print(*(f"{requirement.name}=={bound.version}" for bound in requirement.specifier if bound.operator == ">="))
