"""The download of a pretrained network's published files."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from harness.errors import HarnessError


def get_model_directory() -> Path:
    """Return `HARNESS_MODEL_DIR`, or else a directory in the user's cache."""
    default_directory = user_cache_path("sed-harness-models", appauthor=False)
    return Path(os.environ.get("HARNESS_MODEL_DIR") or default_directory).expanduser()


@dataclass(frozen=True)
class ModelFile:
    """A published file of a pretrained network."""

    name: str
    """The file's name in `HARNESS_MODEL_DIR`."""
    url: str
    sha256: str
    archive_member: str | None = None
    """The file's path inside the ZIP archive at `url`, if `url` is one."""

    def fetch(self) -> Path:
        """Return the file's path. Download it unless a file there has the right SHA-256."""
        import pooch

        def download_member(url: str, output_path: str, _: object) -> None:
            pooch.HTTPDownloader()(url, output_path, None)
            with zipfile.ZipFile(output_path) as archive:
                content = archive.read(str(self.archive_member))
            Path(output_path).write_bytes(content)

        directory = get_model_directory()
        downloader = download_member if self.archive_member else None
        try:
            path = pooch.retrieve(self.url, self.sha256, self.name, directory, None, downloader)
        # pooch raises ValueError on a checksum mismatch, and zipfile KeyError on a missing member.
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            source = f"{self.archive_member} in {self.url}" if self.archive_member else self.url
            raise HarnessError(
                f"Cannot download {self.name}. Get {source} (SHA-256 {self.sha256}) and save it "
                f"as {directory / self.name}, or set HARNESS_MODEL_DIR to a directory that "
                f"contains it. Cause: {error}"
            ) from None
        return Path(path)
