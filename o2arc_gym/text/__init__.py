"""The text interface for language models: the command parser and the prompts."""
