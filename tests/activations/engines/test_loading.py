import pytest
import tiny

from foreknow import ForeknowError, Model


def test_unusable_models_get_a_cause_and_a_fix(tmp_path):
    with pytest.raises(ForeknowError, match="does not exist"):
        Model(str(tmp_path / "nowhere"))
    with pytest.raises(ForeknowError, match=r"Cannot load the model.*causal language model"):
        Model(tmp_path)
    with pytest.raises(ForeknowError, match="needs its tokenizer"):
        Model(tiny.module())
    tiny.module().model.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(ForeknowError, match="would be random"):
        Model(tmp_path)
