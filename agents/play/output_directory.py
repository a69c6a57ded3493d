"""The only directory that the web UI writes to."""

from pathlib import Path

from o2arc_gym.io.files import atomic_write, check_writable


class OutputDirectory:
    """A directory that is created once. If it disappears it was moved, so it is not recreated.

    Attributes:
        root: Its resolved path.
    """

    def __init__(self, root: Path) -> None:
        self.root = check_writable(root / "probe", overwrite=True).parent.resolve()

    def check_exists(self) -> None:
        """Raise ``ValueError`` if the directory was moved or deleted."""
        if not self.root.is_dir():
            raise ValueError(
                f"The directory {self.root} was moved or deleted, so nothing was saved. "
                "Move it back, or start o2arc play again with its new name as --folder."
            )

    def resolve_path(self, *parts: Path | str) -> Path:
        """Join ``parts`` to the root.

        Raises:
            ValueError: If the directory is gone, or a symbolic link leads outside it.
        """
        self.check_exists()
        path = self.root.joinpath(*parts)
        if not path.resolve().is_relative_to(self.root):
            raise ValueError(f"{path} resolves outside the trace directory; remove that link")
        return path

    def write_file(self, relative_path: Path, contents: bytes) -> Path:
        """Atomically create or replace one of the web UI's own files, and return its path."""
        path = self.resolve_path(relative_path)
        with atomic_write(path, overwrite=True) as file:
            file.write(contents)
        return path
