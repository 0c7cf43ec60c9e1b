import ast
from pathlib import Path

import thct_jax

ROOT = Path(thct_jax.__file__).parent
# Each imports only from itself and from those before it.
ORDER = """errors files huge_pages progress skeletons clip config configs devices runtime
tracking video formats model
data tfds_builders runs timeline reports evaluation training inference commands main
__init__""".split()  # noqa: SIM905


def test_imports_run_one_way():
    for path in ROOT.rglob("*.py"):
        own = ORDER.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("thct_jax"):
                for name in node.names:
                    imported = f"{node.module}.{name.name}".split(".")[1]
                    assert ORDER.index(imported) <= own, f"{path} imports {imported}"
