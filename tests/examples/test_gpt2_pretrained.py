import pytest

from examples import gpt2


def test_the_pretrained_model_writes_the_same_text_captured(capsys):
    pytest.importorskip("tokenizers")
    try:
        folder = gpt2.download(gpt2.DEFAULT_MODEL)
    except gpt2.LoadError as error:
        pytest.skip(str(error))
    assert gpt2.main(["The best way to learn a language is", "--folder", str(folder)]) == 0
    output = capsys.readouterr().out
    assert output.count("is to learn it from the language itself.") == 6
    assert output.count("same tokens: True") == 2
    assert output.count("fallbacks=0") == 2
