"""The manual's commands, links and tables."""

import ast
import re
import shlex

from pydicom.uid import UID
from pynetdicom import AllStoragePresentationContexts
from pynetdicom.sop_class import Verification
from typer.main import get_command

from dicom_node import IMPLEMENTATION_UID
from dicom_node.net import query_retrieve
from dicom_node.net.acceptor.negotiation import TRANSFER_SYNTAXES, is_supported
from dicom_node.net.peers import PROPOSED_SYNTAXES
from dicom_node.results.recasting import SR_CLASSES
from models.bundle.registry import TASKS
from tests.support.commands import assert_parses
from tests.support.films import film, saved
from tests.support.needs import ROOT
from tests.support.results import every_kind
from worker.cli import app
from worker.jobs.queue import heartbeats
from worker.loops import repeating

PAGES = {path: path.read_text() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))}
TROUBLESHOOTING = PAGES[ROOT / "docs/troubleshooting.md"]
RUN_BY_OTHER_TESTS = ("serve", "listen", "work", "demo", "check", "pull", "train", "evaluate", "calibrate", "models")
RUN_BY_OTHER_TESTS += ("users",)
"""They need a PACS, labelled images, a password, or minutes."""


def shown_commands(pages):
    text = "\n".join(pages).replace("\\\n", "")
    return [
        shlex.split(line, comments=True)
        for line in re.findall(r"(?m)^\$ (?:sudo -u wetread )?(?:\S*/)?wetread (.*)", text)
    ]


def options_by_command(command, words):
    """The full name and the options of this command, and of each command under it."""
    yield " ".join(words), {name for parameter in command.params for name in parameter.opts}
    for name, child in getattr(command, "commands", {}).items():
        yield from options_by_command(child, [*words, name])


def message_pattern(quoted):
    """A pattern for a message that the manual quotes, where "..." stands for a part that varies."""
    return ".*".join(re.escape(part.strip()) for part in quoted.strip(". ").split("..."))


def strings_in_the_source():
    """Every string that the program could print. The fields of an f-string become {}. Docstrings are left out."""
    for package in ("dicom_node", "models", "worker"):
        for path in (ROOT / package).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.JoinedStr):
                    yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
                elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                    yield node.value


def test_the_commands_that_it_shows_run(make_site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = make_site()
    site.process(film(), film(AccessionNumber="A101"))
    (tmp_path / "exported").mkdir()
    for name in ("film.dcm", "exported/IM1", "a.png", "b.png", "c.dcm"):
        saved(film(), tmp_path).rename(name)
    (tmp_path / "verdicts.csv").write_text(re.search(r"(?s)```csv\n(.*?)```", PAGES[ROOT / "docs/feedback.md"])[1])
    (tmp_path / "checkpoints.txt").write_text(site.command("audit", "head")[1])
    with site.database.write() as session:
        heartbeats.beat(session, "another", list(TASKS), 600)
    followed = PAGES[ROOT / "docs/changing-models.md"]  # Its own test runs that page.
    others = [text for text in PAGES.values() if text is not followed]
    commands = sorted(shown_commands(others), key=lambda command: command[0] != "init")
    assert len(commands) > 20
    for command in commands:
        assert_parses(command)
        if command[0] not in RUN_BY_OTHER_TESTS and not any(word.startswith("/") for word in command):
            with repeating("worker", site.work):
                assert site.command(*command)[0] == 0, command


def test_every_command_and_option_that_it_names_exists():
    commands, text = dict(options_by_command(get_command(app), ["wetread"])), "\n".join(PAGES.values())
    for named, rest in re.findall(r"`(wetread(?: [a-z]+\b(?![./]))+)([^`]*)`", text):
        command = max((name for name in commands if f"{named} ".startswith(f"{name} ")), key=len)
        assert command != "wetread", named
        assert set(re.findall(r"--[a-z-]+", rest)) <= commands[command], named + rest
    assert [name for name in commands if name.removeprefix("wetread ") not in text] == []


def test_every_option_that_troubleshooting_names_alone_exists():
    commands = dict(options_by_command(get_command(app), ["wetread"]))
    named = set(re.findall(r"`(?:wetread )?(--[a-z-]+)", TROUBLESHOOTING))
    assert "--yes" in named
    assert named - set().union(*commands.values()) == set()


def test_every_message_that_troubleshooting_quotes_is_in_the_source():
    tables = re.findall(r"(?m)^\| Message \|.*\n((?:\|.*\n)+)", TROUBLESHOOTING)
    first_cells = re.findall(r"(?m)^\| (.*?) \|", "".join(tables))
    messages = re.findall(r"`(.*?)`", " ".join(first_cells))
    assert len(messages) > 50
    source = "\n".join(strings_in_the_source())
    assert [message for message in messages if not re.search(message_pattern(message), source)] == []


def test_its_links_lead_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            assert not anchor or anchor in [re.sub(r"[^\w-]", "", one.lower().replace(" ", "-")) for one in headings], (
                page,
                anchor,
            )


def test_the_conformance_statement_lists_what_the_code_does():
    text = PAGES[ROOT / "docs/conformance.md"]

    def table(heading):
        section = text.partition(f"# {heading}\n")[2].partition("\n#")[0]
        rows = re.findall(r"(?m)^\| (.*?) \| (1\.2\.[\d.]+) \|", section)
        assert [name for name, _ in rows] == [UID(uid).name for _, uid in rows]
        return [uid for _, uid in rows]

    assert table("Accepted transfer syntaxes") == list(TRANSFER_SYNTAXES)
    assert table("Proposed transfer syntaxes") == list(PROPOSED_SYNTAXES)
    assert set(table("Classes that it sends")) == {one.reference.sop_class_uid for one in every_kind()} | {
        *SR_CLASSES.values()
    }
    assert table("Query and retrieve") == [query_retrieve.FIND, query_retrieve.MOVE]
    refused = {one.abstract_syntax for one in AllStoragePresentationContexts if not is_supported(one.abstract_syntax)}
    assert (table("Classes that it accepts"), refused) == ([Verification], set())
    assert IMPLEMENTATION_UID in text
