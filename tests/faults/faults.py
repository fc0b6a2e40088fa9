"""The faults. Each returns once it is over, and those that strike a worker wait for it to hold a job."""

import os
import shutil
import signal
import time
from contextlib import contextmanager, suppress

import psutil
from sqlalchemy import select

from tests.faults.deployment import kill
from tests.support.receivers import ack
from tests.support.servers import wait_for
from worker.db.states import UNDELIVERED
from worker.db.tables import Delivery, Study


class Faults:
    def __init__(self, site, modality, chance):
        self._site, self._modality, self._chance = site, modality, chance
        self.recoveries = []
        """Seconds from each kill of a worker until all its jobs had been started again."""

    def possible(self):
        names = ["kill_listener", "kill_worker", "freeze_worker", "stop_pacs", "stall_pacs", "raise_cuda_error"]
        names += ["stop_ris", "refuse_messages", "hang_ris"]
        if self._site.redis:
            names += ["kill_worker_child", "kill_worker_family", "empty_redis", "restart_redis", "restart_postgresql"]
            names += ["silence_database"]
        return names + ["fill_disk"] * bool(self._site.small_disk)

    def kill_listener(self):
        listener = self._chance.choice(self._site.listeners)
        wait_for(listener.answers, "a listener", [OSError])
        self._modality.release(1)
        time.sleep(self._chance.uniform(0, 0.3))
        kill([listener.process])

    def kill_worker(self):
        """With Celery, the process above the one that reads."""
        self._kill(lambda reader: [reader.parent() if self._site.redis else reader])

    def kill_worker_child(self):
        self._kill(lambda reader: [reader])

    def kill_worker_family(self):
        self._kill(lambda reader: next(unit.family() for unit in self._site.units if reader in unit.family()))

    def freeze_worker(self):
        """It wakes once its job has been taken away: if it can be arranged, while another worker is at that job."""
        for _ in range(5):
            with self._caught() as (_, (job, *_)):
                # A worker that froze with the database's lock stops all the others, and has to be woken early.
                if not self._within(self._site.lease + 5, lambda job=job: self._lease_of(job) != job.lease):
                    continue
                self._within(5 * bool(self._site.redis), lambda job=job: self._lease_of(job) is not None)
                others = [process for process, jobs in self._site.held().items() if job.id in [one.id for one in jobs]]
                for process in others:
                    process.suspend()
            time.sleep(min(self._site.lease / 2, 3))
            for process in others:
                process.resume()
            return
        raise TimeoutError("no frozen worker's job was ever taken from it")

    def stop_pacs(self):
        self._outage(self._site.pacs, signal.SIGKILL)  # After SIGTERM, it waits minutes for a stalled connection.

    def stall_pacs(self):
        """It stops reading in mid-object, and that connection never recovers."""
        self._stall(self._site.pacs_relay, after_bytes=2000)

    def stop_ris(self):
        def failures():
            return self._site.log.read_text().count(f"{self._site.ris.address} cannot be reached")

        before = failures()
        self._site.ris.stop()
        self._send_until(lambda: failures() > before)
        self._site.ris.start()

    def refuse_messages(self):
        self._answer_with(lambda message: ack(message, "AR"))

    def hang_ris(self):
        """It reads a message, and never answers on that connection."""
        self._answer_with(lambda _: None)

    def silence_database(self):
        """Each connection that is used meanwhile stays open, and never answers again."""
        self._stall(self._site.database_relay, after_bytes=0)

    def raise_cuda_error(self):
        """Every model call fails until the process is replaced."""
        before = self._site.log.read_text().count("CUDA error")
        self._site.cuda_fault.touch()
        self._modality.release(1)
        wait_for(lambda: self._site.log.read_text().count("CUDA error") > before, "a CUDA error", seconds=600)
        self._site.cuda_fault.unlink()

    def empty_redis(self):
        self._site.redis.client.flushall()

    def restart_redis(self):
        self._outage(self._site.redis, signal.SIGKILL)

    def restart_postgresql(self):
        self._outage(self._site.postgres, signal.SIGQUIT)  # No checkpoint, so it starts with crash recovery.

    def fill_disk(self):
        with self._caught():
            ballast = os.open(self._site.data / "ballast", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
            with suppress(OSError):
                os.posix_fallocate(ballast, 0, max(shutil.disk_usage(self._site.data).free - 2**20, 1))
                while True:
                    os.write(ballast, bytes(4096))
            os.close(ballast)
        self._modality.release(1)
        time.sleep(self._chance.uniform(2, 4))
        (self._site.data / "ballast").unlink()

    def _outage(self, server, number):
        server.stop(number)
        self._modality.release(1)
        time.sleep(self._chance.uniform(0.5, 3))
        server.start()

    def _answer_with(self, fault):
        struck = []
        self._site.ris.answer = lambda message: struck.append(message) or fault(message)
        self._send_until(lambda: struck)
        self._site.ris.answer = ack

    def _send_until(self, struck):
        """Release studies until a message meets the fault, since not every study is flagged."""

        def step():
            messages = select(Delivery.id).where(Delivery.destination == "ris", Delivery.status.in_(UNDELIVERED))
            open_studies = select(Study.id).where(Study.quiet_at.is_not(None))
            site = self._site
            if self._modality.idle() and not (site.query(open_studies) or site.unfinished() or site.query(messages)):
                self._modality.release(1)
            return struck()

        wait_for(step, "a message to meet the fault", seconds=600)

    def _stall(self, relay, after_bytes):
        before, relay.stall_after = relay.stalls, after_bytes
        self._modality.release(1)
        wait_for(lambda: relay.stalls > before, "a connection to stall", seconds=600)
        time.sleep(self._chance.uniform(0.5, 2))
        relay.stall_after = None

    def _kill(self, victims):
        with self._caught() as (reader, jobs):
            kill(victims(reader))
            start, attempts = time.monotonic(), {job.id: job.attempts for job in jobs}

        def started_again():
            return all(job.attempts > attempts.get(job.id, -1) for job in self._site.unfinished())

        if not self._within(self._site.lease + 90, started_again):
            raise TimeoutError(f"the jobs {sorted(attempts)} of a killed worker were never started again")
        self.recoveries.append(time.monotonic() - start)

    @contextmanager
    def _caught(self):
        """A process, frozen while it holds jobs, and those jobs."""
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            if not (held := self._site.held()):
                if self._modality.idle() and not self._site.unfinished():
                    self._modality.release(1)
                    self._within(5, self._site.unfinished)
                time.sleep(0.02)
                continue
            reader = self._chance.choice(sorted(held, key=lambda process: process.pid))
            time.sleep(self._chance.uniform(0, 0.3))
            with suppress(psutil.NoSuchProcess):
                reader.suspend()
            try:
                if jobs := self._site.held().get(reader):
                    yield reader, jobs
                    return
            finally:
                with suppress(psutil.NoSuchProcess):
                    reader.resume()
        raise TimeoutError("no worker took a job")

    def _lease_of(self, job):
        return next((one.lease for one in self._site.unfinished() if one.id == job.id), "ended")

    @staticmethod
    def _within(seconds, condition):
        deadline = time.monotonic() + seconds
        while not (met := condition()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return met
