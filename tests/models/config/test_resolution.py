import subprocess
import sys

import pytest

from models.families import FAMILY_BY_MODEL
from models.presets import resolve_config
from mtcom import UserError


def test_every_preset_is_valid():
    for model, family in FAMILY_BY_MODEL.items():
        presets = family.presets[model]
        assert {resolve_config(model, preset, None, {}).model for preset in presets} == {model}


def test_resolving_a_config_imports_no_network():
    script = (
        "import sys, models.runs.storage; from models.presets import resolve_config; "
        "resolve_config('aesal', 'default', None, {}); print(*sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    modules = result.stdout.decode().split()
    assert not {"transformers", "spacy"} & set(modules)
    assert not [name for name in modules if name.startswith("models.") and ".network" in name]


def test_user_overrides_take_precedence_over_encoder_defaults():
    default_config = resolve_config("vecapsnet", "default", None, {})
    overrides = {"training": {"epochs": 9}}
    encoder_config = resolve_config(
        "vecapsnet", "default", overrides, {"network": {"encoder": "any"}}
    )
    assert encoder_config.training.epochs == 9
    assert encoder_config.training.learning_rate < default_config.training.learning_rate
    assert encoder_config == resolve_config(
        "vecapsnet", "default", overrides | {"network": {"encoder": "any"}}, {}
    )


@pytest.mark.parametrize(
    ("model", "network", "message"),
    [
        ("agcapsnet", {"encoder": "any"}, "reads no text"),
        ("mimn", {"encoder": "any"}, "--encoder is not an option of mimn"),
        ("vecapsnet", {"encoder": "any", "vectors": "any"}, "only one of the two"),
    ],
)
def test_incompatible_options_are_rejected(model, network, message):
    with pytest.raises(UserError, match=message):
        resolve_config(model, "default", None, {"network": network})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[network]\nhidden_width = 1000000000", "hidden_width.*2048"),
        ("[network]\nrouting_iterations = 1000", "routing_iterations.*64"),
        ("[training]\nthreads = 1000000", "threads.*1024"),
        ("[training]\nepochs = true", "epochs.*non-boolean value, got true"),
        ("[training]\nepochs = [3]", "epochs.*integer"),
        ("[training]\nlearning_rate = nan", "learning_rate"),
        ("[network]\nvectors = ''", "vectors"),
        ("", "is empty"),
        ("training = 3", "training"),
        ("[[training]]\nepochs = 3", "training"),
        ("[training]\nepochs =", "not valid TOML"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_config_file_is_rejected_with_cause(text, message, tmp_path):
    (tmp_path / "config.toml").write_text(text, "utf-8")
    with pytest.raises(UserError, match=message):
        resolve_config("vecapsnet", "default", tmp_path / "config.toml", {"training": {"seed": 1}})
