"""A user's torch or TensorFlow graph, in the framework's own operators. Workers evaluate it node by node."""
