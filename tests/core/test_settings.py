"""The tables of a file of settings."""

import pytest

from streampref import OptionError
from streampref.learner.options import MODELS
from streampref.settings import read_config


@pytest.mark.parametrize("model", MODELS)
def test_each_model_has_a_table(tmp_path, model):
    (path := tmp_path / "model.toml").write_text(f"[{model}]\nseed = 1\n")
    assert read_config(path) == {model: {"seed": 1}}


def test_a_misspelt_table_is_refused_with_the_right_names(tmp_path):
    (path := tmp_path / "model.toml").write_text("[recommend]\nseed = 1\n")
    with pytest.raises(OptionError, match=r"'recommend' is not one of .*\[recommender\]"):
        read_config(path)
