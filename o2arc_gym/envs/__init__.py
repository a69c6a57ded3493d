"""The single and the vector Gymnasium env, which share one state class."""
