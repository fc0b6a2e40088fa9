"""The manual's commands for a backup and a restore, run as they stand there."""

import os
import re
import shutil
import subprocess

from tests.support.commands import WETREAD
from tests.support.films import chest, film
from tests.support.needs import ROOT, program


def run_from_manual(title, variables):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/audit.md").read_text(), re.DOTALL)
    (script,) = [block for block in blocks if block.startswith(f"# {title}\n")]
    environment = os.environ | variables | {"PATH": f"{WETREAD.parent}:{os.environ['PATH']}"}
    run = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_a_restored_copy_verifies_and_replays(site, database_url, request, tmp_path):
    for needed in (("rsync", "rsync"), ("pg_dump", "postgresql") if database_url else ("sqlite3", "sqlite3")):
        program(*needed)
    site.process(film(), film(chest(0.9)))
    kind, folders = "PostgreSQL" if database_url else "SQLite", {"BACKUP": str(tmp_path / "backup")}

    def place(data, url):
        database = {"DATABASE": (plain := url.replace("+psycopg", "")), "WETREAD_DATABASE_URL": plain} if url else {}
        return folders | database | {"DATA": str(data), "WETREAD_DATA_DIR": str(data)}

    (site.folder.root / ".cache").mkdir()  # Under systemd, the data folder is also the user's home.
    run_from_manual(f"Back up, with {kind}", place(site.folder.root, database_url))
    assert not (tmp_path / "backup" / "data" / ".cache").exists()
    site.close()
    shutil.rmtree(site.folder.root)
    restored = place(tmp_path / "restored", database_url and request.getfixturevalue("new_database")())
    run_from_manual(f"Restore, with {kind}", restored)
    said = run_from_manual("Prove the restored copy", restored)
    assert "against 1 checkpoint" in said
    assert "2 identical, 0 within tolerance, 0 different, 0 not replayable" in said
