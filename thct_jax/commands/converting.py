"""The commands that convert a model to and from other formats."""

from pathlib import Path

from thct_jax.commands.flags import Subparsers, add_command


def add_commands(subparsers: Subparsers) -> None:
    add = add_command(subparsers, "export", export).add_argument
    add("run", metavar="RUN", type=Path)
    add("--format", dest="form", choices=("onnx", "stablehlo"), required=True)
    add("--out", type=Path, metavar="FILE", required=True)
    add(
        "--inputs",
        choices=("poses", "keypoints"),
        default="poses",
        help="keypoints: one raw clip of any length to probabilities; "
        "poses (default): a preprocessed batch to logits",
    )

    add = add_command(subparsers, "import-ista", import_ista).add_argument
    add("weights", metavar="WEIGHTS", type=Path, help="a .pt file, or an .npz of the same names")
    add("--ista_config", type=Path, metavar="THEIRS.yaml", required=True)
    add("--workdir", type=Path, metavar="RUN", required=True)


def export(run: Path, form: str, out: Path, inputs: str) -> None:
    """Writes the model as one file that runs without this package."""
    from thct_jax.inference.export import export

    settings = export(run, form, out, inputs)
    print(f"Wrote {out}. Its classes and preprocessing are in {settings}.")


def import_ista(weights: Path, ista_config: Path, workdir: Path) -> None:
    """Makes a run from an ISTA-Net checkpoint and its YAML."""
    from thct_jax.runs.ista import import_ista

    import_ista(weights, ista_config, workdir)
    print(f"Wrote {workdir}.")
