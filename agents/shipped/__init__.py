"""The trained agents that are distributed with the package. ``make shipped`` trains them."""

from pathlib import Path

PROMPTED_AGENT_NAMES = ("Prompted", "PromptedPrograms")
"""The names of the shipped agents that read demonstrations."""
PRETRAINED_NETWORK_PATH = Path(__file__).with_name("pretrained") / "network.safetensors"
"""The path of the pretrained network that ``solve`` fine-tunes at test time."""


def list_shipped_agents() -> dict[str, Path]:
    """Return the checkpoint path of each shipped agent, by name, in alphabetical order."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.safetensors"))}
