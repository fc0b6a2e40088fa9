"""Wake-ups, between two `Database` objects that share only what two processes would."""

import os
import threading
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
from sqlalchemy import text

from tests.support.films import film, rejection_note
from tests.support.servers import HOST, PgBouncer, free_port, wait_for
from worker.db.coordination import notifications, pipes, wakeups
from worker.db.coordination.topics import Topic
from worker.db.database import Database
from worker.loops import repeating
from worker.settings import Settings

NEVER = 10**6
HUNG = 180
"""The seconds after which a test has hung."""


def listening(stack, site, topic):
    """An event that another process's news sets. The wake-up that every listening begins with has been taken."""
    woken = stack.enter_context(stack.enter_context(closing(Database(site.settings))).wake_ups.on(topic))
    assert woken.wait(HUNG)
    woken.clear()
    return woken


def test_a_commit_wakes_another_process(site):
    with ExitStack() as stack:
        woken = listening(stack, site, Topic.STUDIES)
        site.receive(film())
        assert woken.wait(HUNG)


def test_a_commit_wakes_a_process_behind_pgbouncer(make_site, new_database, tmp_path, monkeypatch):
    monkeypatch.setattr(notifications, "_POOLED_SECONDS", 0.05)
    with PgBouncer(tmp_path, new_database()) as bouncer, ExitStack() as stack:
        woken = listening(stack, site := make_site(database_url=bouncer.url), Topic.STUDIES)
        site.receive(film())
        assert woken.wait(HUNG)


def test_a_process_listens_again_after_it_has_lost_its_connection(make_site, new_database, monkeypatch, caplog):
    monkeypatch.setattr(wakeups, "_RETRY_SECONDS", 0.05)
    site = make_site(database_url=new_database())
    listeners = "FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND datname = current_database()"

    def ask(what):
        with site.database.read() as session:
            return session.scalar(text(f"SELECT {what} {listeners}"))

    with ExitStack() as stack:
        woken, first = listening(stack, site, Topic.STUDIES), ask("pid")
        assert ask("pg_terminate_backend(pid)")
        wait_for(lambda: ask("pid") not in (None, first))
        assert woken.wait(HUNG)
    assert "cannot wake this one, so work starts late: the database cannot be used" in caplog.text


def test_the_log_says_why_a_process_cannot_begin_to_listen(tmp_path, caplog):
    nowhere = Settings(data_dir=tmp_path, database_url=f"postgresql://wetread@{HOST}:{free_port()}/wetread")
    with closing(Database(nowhere)) as database, database.wake_ups.on(Topic.STUDIES):
        wait_for(lambda: "cannot wake this one" in caplog.text)
    assert "so work starts late: the database cannot be used: connection failed" in caplog.text


def test_each_step_of_a_study_is_news_for_the_next(make_site, monkeypatch):
    site, news = make_site(), set()
    monkeypatch.setattr(pipes.NamedPipes, "after_commit", lambda _, letters: news.update(letters))

    def news_of(step, *arguments):
        news.clear()
        step(*arguments)
        return set(news)

    assert news_of(site.receive, image := film()) == {Topic.STUDIES}
    assert news_of(site.tick) == {Topic.JOBS}
    assert news_of(site.work) == {Topic.JOBS, Topic.OUTBOX}
    assert news_of(site.deliver) == set()
    assert news_of(site.start_replay) >= {Topic.JOBS}
    assert Topic.RETRACTIONS in news_of(site.receive, rejection_note(image))
    assert news_of(site.deliver) == {Topic.OUTBOX}


def test_the_pipe_of_a_dead_process_is_removed(make_site):
    site = make_site()
    (folder := site.folder.root / pipes.FOLDER).mkdir()
    os.mkfifo(folder / "dead")
    site.receive(film())
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("seconds", "asked", "wakes"),
    [(NEVER, None, True), (NEVER, timedelta(0), False), (0.01, timedelta(seconds=NEVER), False)],
    ids=["a wake-up", "a due time", "the fallback"],
)
def test_a_loop_takes_its_next_step_at(make_site, seconds, asked, wakes):
    wake_ups, steps = make_site().database.wake_ups, threading.Semaphore(0)
    with repeating("test", lambda: steps.release() or asked, seconds, wake_ups.on(Topic.JOBS)):
        for _ in range(5):
            assert steps.acquire(timeout=HUNG)
            if wakes:
                wake_ups.wake(Topic.JOBS)
    wait_for(lambda: "test" not in {thread.name for thread in threading.enumerate()})


def test_a_loop_that_rests_takes_no_step_for_each_wake_up_but_keeps_its_due_times(make_site):
    wake_ups, steps, asked = make_site().database.wake_ups, threading.Semaphore(0), [None, timedelta(0), True]
    with repeating("test", lambda: steps.release() or asked.pop(), NEVER, wake_ups.on(Topic.JOBS), rest_seconds=NEVER):
        assert all(steps.acquire(timeout=HUNG) for _ in range(3))
        wake_ups.wake(Topic.JOBS)
        assert not steps.acquire(timeout=0.2)
