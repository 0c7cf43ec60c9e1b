from types import SimpleNamespace

import pytest

from thct_jax.config import PACKAGED, check_config, config_from_keys, flatten, load_config
from thct_jax.devices import fastest_precision
from thct_jax.errors import UserError
from thct_jax.main import main
from thct_jax.runs.workdir import default_workdir
from thct_jax.training.optimizer import Schedule

COMMANDS = "demo prepare train crossval eval ensemble submit predict view export import-ista"


@pytest.mark.parametrize("path", sorted(PACKAGED.glob("[!_]*.py")), ids=lambda path: path.stem)
def test_a_config_is_valid_and_the_same_by_name_and_by_path(path):
    check_config(load_config(path.stem))
    assert flatten(load_config(path.stem)) == flatten(load_config(str(path)))


def test_text_is_read_as_the_type_of_its_key():
    config = config_from_keys(
        {
            "schedule.learning_rate": "1",
            "data.name": "2024",
            "data.normalise": "true",
            "model.inputs": "bone",
            "model.streams": "('cnn',)",
            "model.transformer.window": "[8, 1,2]",
            "augment.turn_axis": "0,-0.5,1",
            "epochs": "auto",
        }
    )
    assert (config.schedule.learning_rate, config.data.name) == (1.0, "2024")
    assert config.data.normalise is True
    assert (config.model.inputs, config.model.streams) == (("bone",), ("cnn",))
    assert config.model.transformer.window == (8, 1, 2)
    assert (config.augment.turn_axis, config.epochs) == ((0, -0.5, 1), None)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("epoch", "3", "no key 'epoch'. Did you mean 'epochs'"),
        ("epochs", "many", "config.epochs cannot be 'many'"),
        ("epochs", "2.5", "config.epochs cannot be"),
        ("seed", "None", "config.seed cannot be"),
        ("seed", "auto", "config.seed cannot be"),
        ("augment.turn_axis", "0,0,0", "a direction"),
        ("model.inputs", "distance", "Only model.compact"),
        ("epochs", "0", "above 0"),
        ("precision", "float16", "one of auto, float32, bfloat16"),
        ("model.transformer.window", "4,2", "three counts"),
        ("model.transformer.temporal_kernel", "4", "odd"),
        ("augment.rotation", "-1", "0 or more"),
    ],
)
def test_a_wrong_key_or_value_is_named(key, value, message):
    with pytest.raises(UserError, match=message):
        check_config(config_from_keys({key: value}))


def test_configs_folds_and_seeds_get_their_own_folders():
    def folder(name="sbu_fast", **changes):
        return str(
            default_workdir(name, config_from_keys(flatten(load_config("sbu_fast")) | changes))
        )

    assert folder() == folder("configs/sbu_fast.py") == "runs/sbu_fast"
    changed = [{}, {"seed": 1}, {"data.fold": 1}, {"data.name": "other"}, {"batch_size": 4}]
    changed += [{"epochs": 500}]
    assert len({folder(**changes) for changes in changed}) == len(changed)


def test_the_schedules():
    steps = Schedule(110, **load_config("ntu_xsub").schedule)
    rates = [steps(epoch) for epoch in (0, 0.9, 1, 4, 34.9, 35, 60, 109)]
    assert rates == pytest.approx([0.02, 0.02, 0.04, 0.1, 0.1, 0.01, 1e-3, 1e-5])
    cosine = Schedule(12, 1.0, 2, "cosine", 0.1, ())
    assert [cosine(epoch) for epoch in (0, 2, 7, 12)] == pytest.approx([0.5, 1, 0.5, 0])


@pytest.mark.parametrize("command", COMMANDS.split())
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: thct {command}")


@pytest.mark.parametrize(("capability", "precision"), [("7.5", "float32"), ("8.0", "bfloat16")])
def test_a_gpus_precision_goes_by_its_instructions(capability, precision, monkeypatch):
    card = SimpleNamespace(
        platform="gpu",
        device_kind="GRID T4-16Q",
        compute_capability=capability,
        client=SimpleNamespace(platform_version="PJRT C API\ncuda 13000"),
    )
    monkeypatch.setattr("jax.local_devices", lambda: [card])
    assert fastest_precision() == precision
