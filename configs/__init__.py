"""One file an experiment, stating only what differs from the default."""
