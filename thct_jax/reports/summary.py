"""A result in a few lines, for the terminal."""

from typing import Any

from thct_jax.reports.clip_report import FEW_CLASSES


def summarise(metrics: dict[str, Any]) -> str:
    """The caveats, what to compare the result with, and last the result itself."""
    if "f1_50" in metrics:
        return "\n".join([*metrics["caveats"], result_line(metrics)])
    low, high = metrics["top1_interval"]
    context = (
        f"The accuracy's 95% interval is {low:.1%} to {high:.1%}. Always answering the commonest "
        f"class scores {metrics['majority_baseline']:.1%}."
    )
    return "\n".join([*metrics["caveats"], context, result_line(metrics)])


def result_line(metrics: dict[str, Any]) -> str:
    if "f1_50" in metrics:
        streams = ", ".join(f"{name} {of['f1_50']:.3f}" for name, of in metrics["streams"].items())
        return (
            f"Segment F1 {metrics['f1_50']:.3f} at IoU 0.5 ({streams}) and {metrics['f1_25']:.3f} "
            f"at 0.25, frame accuracy {metrics['frame_accuracy']:.2%}, on "
            f"{metrics['num_recordings']:,} recordings."
        )
    top1, mean_class = (f"{metrics[name]:.2%}" for name in ("top1", "mean_class"))
    streams = ", ".join(f"{name} {of['top1']:.2%}" for name, of in metrics["streams"].items())
    parts = [f"Top-1 {top1} ({streams})" if streams else f"Top-1 {top1}"]
    if mean_class != top1:
        parts.append(f"mean-class accuracy {mean_class}")
    if metrics["num_classes"] > FEW_CLASSES:
        parts.append(f"top-5 {metrics['top5']:.2%}")
    return f"{', '.join(parts)}, on {metrics['num_clips']:,} clips."
