"""From a config to the Flax module that it describes."""

from ml_collections import ConfigDict

from thct_jax.model.cnn import CNNStream
from thct_jax.model.network import THCTNet
from thct_jax.model.per_frame import FrameCNNStream, FrameTransformerStream, Network, PerFrameNet
from thct_jax.model.transformer import TransformerStream
from thct_jax.skeletons import Layout


def build_model(settings: ConfigDict, classes: int, layout: Layout, precision: str) -> Network:
    """The module that a config's `model` section describes."""
    streams, parents = settings.streams, tuple(skeleton.parents for skeleton in layout.skeletons)
    if settings.per_frame:
        own = settings.transformer
        transformer = FrameTransformerStream(own.embedding_width, own.heads, own.dropout)
        cnn = FrameCNNStream(settings.cnn.width, settings.cnn.dropout)
        return PerFrameNet(
            num_classes=classes,
            transformer=transformer if "transformer" in streams else None,
            cnn=cnn if "cnn" in streams else None,
            fusion_weight=settings.fusion_weight,
            parents=parents,
            has_score=layout.has_score,
            feature_dropout=own.joint_dropout,
            dtype=precision,
        )
    return THCTNet(
        num_classes=classes,
        transformer=TransformerStream(**settings.transformer) if "transformer" in streams else None,
        cnn=CNNStream(**settings.cnn) if "cnn" in streams else None,
        fusion_weight=settings.fusion_weight,
        facing=settings.facing,
        inputs=settings.inputs,
        transformer_inputs=settings.transformer_inputs,
        parents=parents,
        has_score=layout.has_score,
        dtype=precision,
    )
