"""A traced JAX function as an ONNX file.

The general converters each hold JAX or Orbax to old releases, or need TensorFlow.
"""
