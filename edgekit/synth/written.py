"""The list of files that `synth` wrote into a folder. Users keep their own images there too, and those must stay."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_bytes, read_text, sha256, write_json
from edgekit.core.listing import files_in, some_of

LIST = ".written.json"
Hashes = dict[str, str | None]  # By path within the folder. A file has no hash until the job has finished.


def reserve(folder: Path, files: Sequence[Path]) -> None:
    """List the files that are about to be written, and refuse if a file of the user's has one of those names."""
    existing = [file for file in files if file.exists()]
    if existing and not (folder / LIST).exists():
        return  # Version 0.1.0 began this job. It can be finished, but nobody knows which files are its own.
    own = _read(folder) if existing else {}
    if foreign := [file for file in existing if _name(file, folder) not in own]:
        raise EdgekitError(f"synth would replace {some_of(foreign)}, which it did not write; choose another --out")
    write_json(folder / LIST, {_name(file, folder): None for file in files})


def record_hashes(folder: Path, last: str) -> None:
    """Note what each file holds, so that one that the user later edits or replaces counts as the user's.

    last: the one file that is still to be written.
    """
    if (folder / LIST).exists():
        names = [name for name in _read(folder) if (folder / name).exists()]
        write_json(folder / LIST, {last: None} | {name: sha256(read_bytes(folder / name)) for name in names})


def own_files(folder: Path) -> list[str]:
    """Return the files that may be deleted, in the order they were reserved. Refuse if there is any doubt."""
    present = {_name(file, folder) for file in files_in(folder)}
    advice = "so nothing was deleted. Choose another --out, or delete the folder yourself"
    if not (folder / LIST).exists():
        if len(present) > 1:  # Beside job.json.
            raise EdgekitError(f"{folder} has no list of the files that synth wrote, as with version 0.1.0, {advice}")
        return []
    hashes = {name: digest for name, digest in _read(folder).items() if name in present}
    recorded = {folder / name: digest for name, digest in hashes.items() if digest}
    if changed := [file for file, digest in recorded.items() if sha256(read_bytes(file)) != digest]:
        raise EdgekitError(f"{some_of(changed)} changed after synth wrote this dataset, {advice}")
    return list(hashes)


def _name(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()


def _read(folder: Path) -> Hashes:
    with reading(folder / LIST):
        return TypeAdapter(Hashes).validate_json(read_text(folder / LIST))
