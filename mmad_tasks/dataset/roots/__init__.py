"""Where the dataset's files come from: the folder that MMAD_DATA names, or the Hub."""

import os
from pathlib import Path

from mmad_tasks.dataset import pins
from mmad_tasks.dataset.generated import generated_root
from mmad_tasks.dataset.roots.local_root import Root
from mmad_tasks.errors import MMADError


def root_for(dataset: str, location: Path | None) -> Root:
    """The root of a protocol's dataset. A generated one ignores MMAD_DATA."""
    return open_root(location if dataset == "mmad" else Path(generated_root(dataset).name))


def open_root(location: Path | None) -> Root:
    """The root that MMAD_DATA names, or for None the pinned Hub files. Uses no network."""
    if location is None:
        # Imported here so that a local root does not pay for loading huggingface_hub.
        from mmad_tasks.dataset.roots.hub_root import HubRoot

        return HubRoot()

    folder = Path(os.path.expanduser(location)).absolute()
    if not os.path.isdir(folder):
        problem = "is a file" if os.path.exists(folder) else "does not exist"
        raise MMADError(
            f"MMAD_DATA names {folder}, which {problem}. Set it to the folder that holds "
            f"{pins.QUESTIONS} and the images, or unset it to have the dataset downloaded."
        )
    in_authors_checkout = folder / "dataset" / "MMAD"
    if os.path.isdir(in_authors_checkout) and not os.path.exists(folder / pins.QUESTIONS):
        return Root(in_authors_checkout)
    return Root(folder)
