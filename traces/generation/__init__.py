"""Generating datasets: from scripted policies, recorded policies and augmentation."""
