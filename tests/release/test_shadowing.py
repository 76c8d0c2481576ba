import pytest

from tests.production.processes import run


@pytest.mark.parametrize("path", ["guards.py", "opcodes.py", "guards/__init__.py"])
@pytest.mark.parametrize("is_imported_first", [False, True])
def test_a_users_module_that_hides_ours_is_named(tmp_path, path, is_imported_first):
    name, theirs = path.removesuffix(".py").partition("/")[0], tmp_path / path
    theirs.parent.mkdir(exist_ok=True)
    theirs.write_text("print('theirs ran')")
    out, err = run(tmp_path, "import sot", prelude=f"import {name}\n" * is_imported_first, status=1)
    message = err.splitlines()[-1]
    assert message.startswith(f"ImportError: sot cannot import its own package `{name}`, because {theirs} shadows it")
    assert out == "theirs ran\n" * is_imported_first


def test_a_folder_of_data_hides_nothing(tmp_path):
    (tmp_path / "guards").mkdir()
    assert run(tmp_path, "print(sot.symbolic_translate(lambda: 3)())") == ("3\n", "")
