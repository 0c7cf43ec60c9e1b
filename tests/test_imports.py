"""Which modules may import which. Imports within functions and by name count too."""

import ast
import fnmatch
import graphlib
import os
from pathlib import Path

import pytest

import thct_jax

ROOT = Path(__file__).parents[1]
# Each imports only from itself and from those before it.
ORDER = """errors files huge_pages progress skeletons clip config configs devices runtime
tracking video formats model data tfds_builders runs timeline reports evaluation training
inference classifier commands main""".split()  # noqa: SIM905


def modules_in(package):
    """Each module's file, by its name. `configs` and `tfds_builders` are links to folders."""
    walk = os.walk(ROOT / package, followlinks=True)
    paths = [path for folder, _, _ in walk for path in Path(folder).glob("*.py")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths]
    return {name.removesuffix(".__init__"): path for name, path in zip(names, paths, strict=True)}


def imported_by(path, modules):
    """Those of `modules` that the file may import."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in modules else node.module for name in names}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            found |= set(fnmatch.filter(modules, pattern_of(node.args[0])))
    return found & modules.keys()


def pattern_of(name):
    """A field of an f-string may be anything. A bare variable names an optional library."""
    if not isinstance(name, ast.JoinedStr):
        return getattr(name, "value", "")
    return "".join(part.value if isinstance(part, ast.Constant) else "*" for part in name.values)


@pytest.fixture(scope="module")
def imports():
    modules = modules_in("thct_jax")
    del modules["thct_jax"]  # It offers the public names, each imported on its first use.
    return {name: imported_by(path, modules) for name, path in modules.items()}


def test_linked_packages_and_imports_by_name_are_seen(imports):
    assert "thct_jax.config" in imports["thct_jax.configs.custom"]
    builder = "thct_jax.tfds_builders.poses.poses_dataset_builder"
    assert builder in imports["thct_jax.tfds_builders.prepare"]


def test_packages_import_one_way(imports):
    for module, imported in imports.items():
        allowed = ORDER[: ORDER.index(module.split(".")[1]) + 1]
        assert not {name for name in imported if name.split(".")[1] not in allowed}, module


def test_modules_form_no_cycle(imports):
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(imports)


def test_tests_do_not_import_benchmarks():
    benchmarks = modules_in("benchmarks")
    assert not [path for path in modules_in("tests").values() if imported_by(path, benchmarks)]


def test_the_public_names_exist():
    assert [getattr(thct_jax, name).__name__ for name in thct_jax.__all__] == thct_jax.__all__
