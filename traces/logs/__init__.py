"""Readers of human logs from O2ARC 1, O2ARC 3, ARC-Interactive and the web UI."""
