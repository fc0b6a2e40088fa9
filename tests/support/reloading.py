"""A site whose settings come from a file, with a listener's follower that answers reloads."""

import json
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import tomli_w

from tests.support.own_models import import_own
from worker.intake.reloading.following import following, record_use
from worker.intake.reloading.processes import Role
from worker.settings.loading import load_settings

TB = [{"name": "films", "model": "tb"}]
_FOLDER = tempfile.TemporaryDirectory()


@cache
def own_bundle(tag, bias, name="tb", labels=(("tuberculosis", 0.4),)):
    """A tiny imported bundle, made once for all tests. With a bias of 5 it flags everything, and with -5 nothing."""
    return str(import_own(Path(_FOLDER.name) / f"{name}.{tag}", tag, name=name, bias=bias, labels=dict(labels)))


def json_lines(said):
    return [json.loads(line) for line in said[1].splitlines()]


class Configured:
    def __init__(self, site):
        self.site, self.path = site, site.folder.root.parent / "wetread.toml"

    def write(self, **keys):
        settings = self.site.settings
        fixed = {"data_dir": str(settings.data_dir), "worker": {"heat_maps": False}}
        if settings.database_url:
            fixed["database_url"] = settings.database_url.get_secret_value()
        self.path.write_text(tomli_w.dumps(fixed | {"routes": TB} | keys))

    @contextmanager
    def listening(self, **keys):
        self.write(**keys)
        self.site.close()
        self.site.start(load_settings(self.path))
        with self.site.database.write() as session:
            record_use(session, self.site.in_force.configuration, "tester")
        with following(self.site.in_force, self.site.database, Role.LISTENER):
            yield self

    def command(self, *arguments):
        return self.site.command(*arguments, "--config", self.path)

    def reload(self, **keys):
        self.write(**keys)
        outcome = self.command("reload")
        self.site.settings = self.site.in_force.settings
        return outcome
