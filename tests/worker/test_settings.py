import re
from pathlib import Path

import pytest

from tests.support.needs import ROOT
from worker.errors import SettingsError
from worker.routes import Route
from worker.settings import Destination, ListenerSettings, Settings, WorkerSettings, load_settings

ROUTE = '[[routes]]\nname = "a"\nmodel = "chest"\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "wetread.toml").write_text(text, encoding=encoding)
        return load_settings(tmp_path / "wetread.toml")

    return write_and_load


def test_with_no_file_it_stays_on_this_machine():
    settings = load_settings(None)
    assert (settings.listener.host, settings.database_url, settings.broker_url) == ("127.0.0.1", None, None)
    assert [outlet.folder for outlet in settings.outlets] == [Path("wetread-data/results")]


def test_variables_override_the_file_key_by_key(load, monkeypatch):
    monkeypatch.setenv("WETREAD_LISTENER__PORT", "104")
    listener = load('[listener]\nport = 1\nae_title = "AI"').listener
    assert (listener.port, listener.ae_title) == (104, "AI")


def test_paths_count_from_the_file_as_windows_saves_it(load, tmp_path):
    text = (
        'data_dir = "d"\r\n[[routes]]\r\nname = "a"\r\nmodel = "./b"\r\n[[destinations]]\r\nname = "o"\r\nfolder = "o"'
    )
    settings = load(text, "utf-8-sig")
    paths = (settings.data_dir, Path(settings.routes[0].model), settings.outlets[0].folder)
    assert paths == (tmp_path / "d", tmp_path / "b", tmp_path / "o")


def test_the_default_data_folder_is_beside_the_file(load, tmp_path):
    assert load("").data_dir == tmp_path / "wetread-data"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datadir = 'x'", "unknown setting datadir"),
        ("_env_file = 'x'", "unknown setting _env_file"),
        ("[listener]\nprot = 1", "unknown setting listener.prot"),
        ("[listener]\nport = 70000", "listener.port"),
        ("[listener]\nae_title = 'SEVENTEEN_LETTERS'", "1 to 16"),
        ("[listener]\nhost = '0.0.0.0'", "allowed_callers is required"),
        ("[listener]\nhost = ''", "allowed_callers is required"),
        ("[listener", "not valid TOML"),
        ("broker_url = 'amqp://user:secret@localhost'", "broker_url: must start with redis://"),
        ("[[destinations]]\nname = 'a'\nhost = 'localhost'", "either ae_title, host and port, or folder"),
        (ROUTE + "tags = {BodyPart = 'CHEST'}", "'BodyPart' is not a DICOM keyword"),
        (ROUTE + "tags = {PixelData = '*'}", "cannot test PixelData"),
        (ROUTE + "destinations = ['pacs']", "'pacs', which is not defined"),
        (ROUTE * 2, "two routes are named 'a'"),
    ],
)
def test_a_mistake_is_named_in_one_line(load, text, message):
    with pytest.raises(SettingsError, match=re.escape(message)) as error:
        load(text)
    assert not re.search("\n|secret", str(error.value))


@pytest.mark.parametrize(("name", "message"), [("PORT", "WETREAD_PORT"), ("LISTENER__PROT", "listener.prot")])
def test_an_unknown_variable_is_named(monkeypatch, name, message):
    monkeypatch.setenv(f"WETREAD_{name}", "1")
    with pytest.raises(SettingsError, match=message):
        load_settings(None)


def test_the_manual_shows_settings_that_load_and_names_every_key(load):
    manual = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert [load(example) for example in examples]
    for section in (Settings, ListenerSettings, WorkerSettings, Destination, Route):
        assert [key for key in section.model_fields if not re.search(rf"`\[*{key}\]*`", manual)] == []
