"""Taking in new settings while running."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from models.bundle.folders import MANIFEST, WEIGHTS, find_bundle
from tests.support.films import beside, chest, film
from tests.support.reloading import TB, Configured, json_lines, own_bundle
from worker.errors import SettingsError, UnavailableError
from worker.intake.reloading import processes
from worker.intake.reloading.following import Follower
from worker.intake.reloading.in_force import InForce
from worker.loops import repeating
from worker.routing.defaults import DEFAULT_ROUTES
from worker.settings import Settings
from worker.settings.loading import hand_over, load_settings, take_over


def served(bundle, **more):
    return {"models": {"tb": {"bundle": bundle, **more}}}


@pytest.fixture
def old():
    return own_bundle("old", -5)


@pytest.fixture
def new():
    return own_bundle("new", 5)


@pytest.fixture
def running(make_site, old):
    with Configured(make_site(routes=[])).listening(**served(old)) as configured:
        yield configured


def differences(configured):
    with configured.site.database.read() as session:
        return processes.differences(session, load_settings(configured.path))


def test_a_switch_and_a_rollback_take_effect_and_are_audited(make_site, database_url, old, new):
    site = make_site(database_url=database_url, routes=[])
    with Configured(site).listening(**served(old)) as configured:
        for bundle in (new, new, old):
            assert configured.reload(**served(bundle))[0] == 0
            site.process(film())
            assert site.jobs()[-1]["bundle"] == find_bundle(bundle).digest
        history = json_lines(configured.command("models", "history", "--json"))
        assert "bundle from tb.new (" in configured.command("models", "history")[1]
    names = [[one[side]["live"][0]["name"] for side in ("before", "after")] for one in history]
    assert names == [["tb.old", "tb.new"], ["tb.new", "tb.old"]]
    assert {one["operator"] for one in history} == {one["operator"] for one in site.events("reloaded")}
    assert site.events("result")[-1]["settings_sha256"] == history[-1]["settings_sha256"]
    assert site.problems() == []


def test_a_switch_by_a_restart_is_audited_too(make_site, old, new):
    configured = Configured(make_site(routes=[]))
    for keys in (served(old), served(old), served(old, trials=[new])):
        with configured.listening(**keys):
            pass
    (switch,) = configured.site.events("switched")
    assert [bundle["name"] for bundle in switch["after"]["trials"]] == ["tb.new"]


def test_a_late_image_does_not_bring_back_a_bundle_that_was_rolled_back(running, old, new):
    running.reload(**served(new))
    running.site.process(first := film())
    running.reload(**served(old))
    running.site.process(beside(first, chest(1.2)))
    assert [job["bundle"] for job in running.site.jobs()] == [find_bundle(one).digest for one in (new, old)]


def test_invalid_settings_are_refused_and_the_old_ones_stay(running, old, new, tmp_path):
    damaged, wrong = (Path(shutil.copytree(new, tmp_path / name)) for name in ("damaged", "wrong"))
    (damaged / WEIGHTS).write_bytes(b"")
    manifest = json.loads((wrong / MANIFEST).read_text())
    (wrong / MANIFEST).write_text(json.dumps(manifest | {"known_answer": [-20.0]}))
    before = running.site.in_force.configuration
    for keys, message in [
        (served("./missing"), "models.tb.bundle: .* is not a bundle"),
        (served(str(damaged)), "not the file that its manifest names"),
        (served(str(wrong)), "wrong cannot be used"),
        (served(old, trials=[str(wrong)]), "wrong cannot be used"),
        (served("chest.nih"), "is a bundle for chest, not for tb"),
        (served(old) | {"routes": [TB[0] | {"destinations": "gone"}]}, "which is not defined"),
    ]:
        with pytest.raises(SettingsError, match=f"{message}.*the old settings stay"):
            running.reload(**keys)
    assert running.site.in_force.configuration is before
    assert running.site.events("reloaded") == []


def test_a_process_whose_own_file_is_invalid_says_so_and_the_others_go_on(running, old, new, tmp_path):
    other = Path(shutil.copy(running.path, tmp_path / "other.toml"))
    in_force = InForce(load_settings(other))
    (follower := Follower(in_force, running.site.database, processes.Role.WORKER)).step()
    other.write_text("routes = [")
    with repeating("other machine", follower.step):
        status, said = running.reload(**served(new))
    assert (status, "NOT RELOADED: the worker" in said, "not valid TOML" in said) == (1, True, True)
    assert (in_force.settings.models["tb"].bundle, running.site.settings.models["tb"].bundle) == (old, new)


def test_a_console_that_was_starting_during_a_reload_catches_up(running, old, new):
    handed = [take_over(hand_over(running.site.settings))]
    running.reload(**served(new))
    handed.append(take_over(hand_over(running.site.settings)))
    for settings, edited in zip(handed, (new, old), strict=True):
        running.write(**served(edited))  # The second edit is not reloaded, so it must not count.
        Follower(in_force := InForce(settings), running.site.database, processes.Role.CONSOLE).step()
        assert in_force.settings.models["tb"].bundle == new


def test_a_new_destination_gets_the_next_result(running, old, tmp_path):
    running.reload(**served(old), destinations=[{"name": "second", "folder": "second"}])
    running.site.process(film())
    assert {record["destination"] for record in running.site.events("delivered")} == {"second"}


def test_status_says_how_the_file_differs(running, old, new, tmp_path):
    running.path.write_text(f"# A comment changes nothing.\n{running.path.read_text()}")
    assert differences(running) == []
    running.write(**served(folder := str(shutil.copytree(old, tmp_path / "live"))), unrouted_days=3)
    reload, restart = differences(running)
    assert ("in models: run `wetread reload`" in reload, "in unrouted_days: that needs a restart" in restart) == (1, 1)
    assert f"ATTENTION: {reload}" in running.command("status")[1]
    assert f"ATTENTION: {restart}" in running.command("reload")[1]
    assert (differences(running), running.site.in_force.settings.unrouted_days) == ([restart], 7)
    shutil.copytree(new, folder, dirs_exist_ok=True)
    assert f"in the bundle {folder}: run" in differences(running)[0]


def test_with_nothing_running_there_is_nothing_to_reload(make_site, old):
    with pytest.raises(UnavailableError, match="no listener or worker is running"):
        Configured(make_site(routes=[])).reload(**served(old))


def test_routes_show_prints_what_runs_in_a_form_that_loads(running, old):
    running.write(**served(old), default_routes=True, max_age_days=7)
    said = running.command("routes", "show")[1]
    assert (tomllib.loads(said), "the settings file has others" in said) == ({"routes": TB}, True)
    shown = Settings(**tomllib.loads(running.command("routes", "show", "--file")[1]))
    assert (shown.routes_in_force[1:], shown.max_age_days) == (DEFAULT_ROUTES, 7)
    running.reload(**served(old), routes=[TB[0] | {"tags": {"Modality": "CR", "BodyPartExamined": "CHEST"}}])
    assert running.command("routes", "show") == running.command("routes", "show", "--file")


def test_a_child_process_gets_the_very_settings_of_its_parent(tmp_path, certificates):
    (tmp_path / "token").write_text("hush")
    (path := tmp_path / "wetread.toml").write_text(
        """broker_url = "redis://:hush@127.0.0.1:1/0"
        default_routes = false
        listener.allowed_addresses = "127.0.0.0/8"
        models.chest = { trials = "./next", disabled_findings = "mass" }
        [[destinations]]
        name = "a"
        url = "https://127.0.0.1/a"
        token_file = "token"
        tls.ca = "%s"
        """.replace("%s", str(certificates / "hospital-ca.crt"))
    )
    settings = load_settings(path)
    path.unlink()
    assert (taken := take_over(hand_over(settings))) == settings
    assert (taken.routes_in_force, taken.models["chest"].trials) == ((), (str(tmp_path / "next"),))
