"""Creates and maintains a local MLflow store: a SQLite file, with its artifacts in mlruns/."""

import contextlib
import sqlite3
from pathlib import Path
from urllib.parse import quote

from litepick.core import layout
from litepick.core.files import write_atomically
from litepick.core.importing import quick_imports

_SQLITE = "sqlite:///"
_ARTIFACTS = "mlruns"
_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def database_file(uri: str) -> Path | None:
    """Returns the SQLite file that `uri` names, or None for another kind of store or a URI with options."""
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) and "?" not in uri else None


def create_database(file: Path) -> None:
    """Builds the database under another name first, because MLflow cannot open one whose creation was interrupted.

    Call it in a `Worker` of its own, since it imports MLflow without the libraries for data sets and models.
    """
    with quick_imports(hiding=("pandas", "scipy")):
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    draft = layout.STATE / "new_mlflow.db"
    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    # MLflow puts this path into SQL without escaping it, so an apostrophe in it has to be percent-encoded.
    artifacts = "file://" + quote(str(Path(_ARTIFACTS).resolve()))
    SqlAlchemyStore(f"{_SQLITE}{draft}", artifacts).engine.dispose()
    write_atomically(file, draft.read_bytes())
    draft.unlink()


def default_artifacts(experiment_id: str) -> Path:
    """Returns the folder that MLflow gives an experiment which is created in this project."""
    return Path.cwd().resolve() / _ARTIFACTS / experiment_id


def follow_project(file: Path, experiment_id: str, old: str) -> None:
    """Points an experiment's artifacts at this folder, after the project was moved or copied with its database.

    MLflow stores absolute paths, and has no call that changes them.
    """
    new = str(default_artifacts(experiment_id))
    is_default = old.startswith(("/", "file:")) and old.endswith(f"/{_ARTIFACTS}/{experiment_id}")
    if old == new or not is_default or file.resolve().parent != Path.cwd().resolve():
        return
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        for table, column in _ARTIFACT_COLUMNS:
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE instr({column} || '/', :old || '/') = 1",
                {"old": old, "new": new},
            )
