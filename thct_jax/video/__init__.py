"""From videos to poses, with an off-the-shelf estimator. It needs the `video` extra."""
