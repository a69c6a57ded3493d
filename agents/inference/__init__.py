"""Inference with a trained network: policies, their input validation, and model rollouts."""
