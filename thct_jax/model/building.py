"""From a config to the Flax module that it describes."""

from typing import Any

import flax.linen as nn
from ml_collections import ConfigDict

from thct_jax.model.cnn import CNNStream
from thct_jax.model.compact import CompactCNNStream, CompactNet, CompactTransformerStream
from thct_jax.model.network import THCTNet
from thct_jax.model.own_stream import OwnStream
from thct_jax.model.per_frame import FrameCNNStream, FrameTransformerStream, PerFrameNet
from thct_jax.model.transformer import TransformerStream
from thct_jax.skeletons import Layout

Network = THCTNet | CompactNet | PerFrameNet


def build_model(config: ConfigDict, classes: int, layout: Layout, precision: str) -> Network:
    settings = config.model
    shared: dict[str, Any] = {
        "num_classes": classes,
        "fusion_weight": settings.fusion_weight,
        "has_score": layout.has_score,
        "dtype": precision,
    }
    for name, stream in zip(("transformer", "cnn"), _streams(config), strict=True):
        own = settings[f"{name}_module"]
        shared[name] = (OwnStream(own) if own else stream) if name in settings.streams else None
    if settings.per_frame:
        return PerFrameNet(
            parents=layout.parents, feature_dropout=settings.transformer.joint_dropout, **shared
        )
    shared |= {key: settings[key] for key in ("facing", "inputs", "transformer_inputs")}
    if settings.compact:
        return CompactNet(window=settings.transformer.window[0], **shared)
    return THCTNet(parents=layout.parents, **shared)


def _streams(config: ConfigDict) -> tuple[nn.Module, nn.Module]:
    """The Transformer stream and the CNN stream."""
    transformer, cnn = config.model.transformer, config.model.cnn
    if config.model.per_frame:
        return (
            FrameTransformerStream(
                transformer.embedding_width, transformer.heads, transformer.dropout
            ),
            FrameCNNStream(cnn.width, cnn.dropout),
        )
    if config.model.compact:
        roles = not config.augment.shuffle_entities
        return (
            CompactTransformerStream(
                transformer.embedding_width,
                transformer.widths,
                transformer.heads,
                transformer.joint_dropout,
                transformer.dropout,
                roles,
            ),
            CompactCNNStream(cnn.width, transformer.joint_dropout, cnn.dropout, roles),
        )
    return TransformerStream(**transformer), CNNStream(**cnn)
