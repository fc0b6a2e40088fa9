import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.needs import ROOT
from worker.cli import app
from worker.errors import SettingsError
from worker.routing.deployments import ModelSettings
from worker.routing.rules import Route
from worker.settings import Settings
from worker.settings.destinations import Destination
from worker.settings.loading import load_settings
from worker.settings.sections import ListenerSettings, MonitorSettings, Tls, WorkerSettings

ROUTE = '[[routes]]\nname = "a"\nmodel = "chest"\n'
WEB = '[[destinations]]\nname = "a"\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "wetread.toml").write_text(text, encoding=encoding)
        return load_settings(tmp_path / "wetread.toml")

    return write_and_load


def test_with_no_file_it_stays_on_this_machine():
    settings = load_settings(None)
    assert (settings.listener.host, settings.database_url, settings.broker_url) == ("127.0.0.1", None, None)
    assert [destination.folder for destination in settings.active_destinations] == [Path("wetread-data/results")]


def test_variables_override_the_file_key_by_key(load, monkeypatch):
    monkeypatch.setenv("WETREAD_LISTENER__PORT", "104")
    listener = load('[listener]\nport = 1\nae_title = "AI"').listener
    assert (listener.port, listener.ae_title) == (104, "AI")


def test_paths_count_from_the_file_as_windows_saves_it(load, tmp_path):
    text = (
        'data_dir = "d"\r\n[[routes]]\r\nname = "a"\r\nmodel = "./b"\r\n[[destinations]]\r\nname = "o"\r\nfolder = "o"'
    )
    settings = load(text, "utf-8-sig")
    paths = (settings.data_dir, Path(settings.routes[0].model), settings.active_destinations[0].folder)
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
        ("[[destinations]]\nname = 'a'\nhost = 'localhost'", "either ae_title, host and port, or url, or folder"),
        (ROUTE + "tags = {BodyPart = 'CHEST'}", "'BodyPart' is not a DICOM keyword"),
        (ROUTE + "tags = {PixelData = '*'}", "cannot test PixelData"),
        (ROUTE + "destinations = ['pacs']", "'pacs', which is not defined"),
        (WEB + "url = 'http://user:secret@pacs/dicom-web'", "with no password"),
        (WEB + "url = 'http://pacs'\npassword = 'secret'", "go together"),
        (WEB + "url = 'http://pacs'\ntls = {}", "tls is for"),
        (WEB + "url = 'http://pacs'\ntoken_file = 'lost'", "cannot read token_file"),
        (WEB + "folder = 'x'\nobjects = ['pdf']", "'heat-map'"),
        ("[listener]\nallowed_addresses = ['pacs']", "listener.allowed_addresses"),
        ("[listener]\ntls = {}", "needs a certificate"),
        ("[listener]\ntls = {certificate = 'wetread.toml'}", "must be PEM files"),
        ("broker_url = 'redis://:secret@a'\nbroker_url_file = 'b'", "not both"),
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


def test_secrets_come_from_files_and_are_never_shown(load, tmp_path, monkeypatch):
    (tmp_path / "url").write_text("postgresql://wetread:secret@db/wetread\r\n", encoding="utf-8-sig")
    (tmp_path / "password").write_text("secret\n")
    monkeypatch.setenv("WETREAD_DATABASE_URL_FILE", str(tmp_path / "url"))
    settings = load(WEB + "url = 'https://pacs'\nusername = 'u'\npassword_file = 'password'")
    assert settings.database_url.get_secret_value() == "postgresql://wetread:secret@db/wetread"
    assert settings.destinations[0].password.get_secret_value() == "secret"
    assert "secret" not in f"{settings!r}{settings.model_dump_json()}".replace(str(tmp_path), "")


@pytest.fixture
def named_files(tmp_path, certificates):
    """Those that the examples name."""
    shutil.copytree(certificates, tmp_path, dirs_exist_ok=True)
    for folder in ("secrets", "backbones"):
        (tmp_path / folder).mkdir()
    for name, content in (("database_url", "postgresql://db"), ("broker_url", "redis://queue"), ("password", "p")):
        (tmp_path / "secrets" / name).write_text(content)


@pytest.mark.usefixtures("named_files")
def test_init_writes_the_defaults_and_comments_that_work(load, tmp_path):
    defaults = load("")
    assert CliRunner().invoke(app, ["init", str(tmp_path / "wetread.toml")]).exit_code != 0
    assert CliRunner().invoke(app, ["init", str(tmp_path / "new.toml")]).exit_code == 0
    assert load(text := (tmp_path / "new.toml").read_text()).model_dump() == defaults.model_dump()
    assert load(re.sub(r"(?m)^#(?=\S)", "", text)).destinations[0].port == 4242


@pytest.mark.usefixtures("named_files")
def test_the_manual_shows_settings_that_load_and_names_every_key(load):
    manual = "".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert [load(example) for example in examples if "weights =" not in example]  # The others are cards.
    for section in (
        Settings,
        ListenerSettings,
        WorkerSettings,
        MonitorSettings,
        Tls,
        Destination,
        Route,
        ModelSettings,
    ):
        assert [key for key in section.model_fields if not re.search(rf"`\[*{key}\]*`", manual)] == []
