"""Running a learner on a suite, and comparing its scores with those of the baselines."""
