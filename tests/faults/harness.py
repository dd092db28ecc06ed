"""Injects a seeded series of faults into workers and servers, their Postgres and their Ollama."""

import asyncio
import itertools
import os
import random
import signal
import time
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import timedelta
from importlib.util import find_spec

import psycopg

from memorist.core.daemons import poll_until
from memorist.core.settings import load_settings
from memorist.memory.account import open_account
from memorist.memory.records import WEIGHT, measurements
from memorist.store.measurements import Measurement
from memorist.store.postgres import embedded
from memorist.store.postgres.purge import run_pending_purge
from tests.faults import ollama_faults, purging, worker, workload
from tests.faults.journal import Journal
from tests.faults.servers import AegraUnderTest, ServerUnderTest
from tests.support.forking import processes
from tests.support.scripted_ollama import ScriptedOllama

WORKERS = 2
TIMEOUT_SECONDS = 90
TURNS_BETWEEN_FAULTS = (0, 2, 4, 8)
"""With 0, a fault is injected during recovery from the previous one."""

STOP_SIGNALS = {
    "shutdown": signal.SIGINT,
    "immediate shutdown": signal.SIGQUIT,
    "kill": signal.SIGKILL,
    "crash of one session": signal.SIGKILL,
}
SERVERS = {"serve": ServerUnderTest} | ({"aegra": AegraUnderTest} if find_spec("aegra_api") else {})
KINDS = [
    *(("server", name) for name in SERVERS),
    ("purge", "kill"),
    *(("worker", kill_point) for kill_point in worker.KILL_POINTS),
    *(("postgres", stop) for stop in STOP_SIGNALS),
    *(("ollama", kind) for kind in ollama_faults.FAULT_KINDS),
]


class ProgressTimeout(AssertionError):
    """An expected event did not occur within `TIMEOUT_SECONDS`."""


class FaultHarness:
    def __init__(self, directory, faults, seed):
        self.ollama = ScriptedOllama()
        self.ollama.respond = workload.generate_reply
        self.settings = load_settings(
            directory,
            home=directory,
            ollama_host=self.ollama.url,
            model="chat",
            embed_model="embed",
            summary_model="chat",
            timezone="UTC",
            model_timeout=2,
            embed_timeout=2,
            upkeep_idle=0.2,
        )
        self.journal = Journal(directory / "journal.jsonl")
        self.injected = Counter()
        self.initial_weights = 100 + 2 * faults
        self._fault_count, self._seed, self._rng = faults, seed, random.Random(seed)
        self._worker_ids, self._polls = itertools.count(), itertools.count()
        self._workers, self._servers = [], {}

    def inject_faults(self, report=lambda fault: None):
        asyncio.run(self._record_initial_weights())
        for name, create_server in SERVERS.items():
            client_id = next(self._worker_ids)
            self._servers[name] = create_server(client_id, self._seed, self.journal, self.settings)
        self._wait_for_servers()
        self._workers = [self._start_worker(index) for index in range(WORKERS)]
        self._wait_for_turns(4)
        for part, kind in itertools.islice(self._plan_faults(), self._fault_count):
            detail = getattr(self, f"_inject_{part}_fault")(kind)
            self.injected[part, kind] += 1
            report(f"{part}: {kind} {detail or ''}")
            self._wait_for_turns(self._rng.choice(TURNS_BETWEEN_FAULTS))
        self._finish_run()

    def connect(self):
        options = "-c search_path=memorist,public"
        return psycopg.connect(
            embedded.start_postgres(self.settings), options=options, autocommit=True
        )

    def stop_workers(self):
        for process, _ in self._workers:
            process.kill()
            process.join()
        for server in self._servers.values():
            server.is_stopped = True
            server.kill_process()

    def _plan_faults(self):
        """Yield shuffled rounds of all fault kinds, so that a short run covers every kind."""
        while True:
            yield from self._rng.sample(KINDS, len(KINDS))

    def _inject_worker_fault(self, kill_point):
        index, phase = self._rng.randrange(WORKERS), self._rng.choice(worker.KILL_PHASES)
        process, pipe = self._workers[index]
        pipe.send((kill_point, phase))
        self._wait_until(f"a run of {kill_point}", lambda: not process.is_alive())
        if process.exitcode != -signal.SIGKILL:
            raise ProgressTimeout(f"A worker ended by itself, with status {process.exitcode}.")
        self._workers[index] = self._start_worker(index)
        return f"({phase})"

    def _inject_server_fault(self, name):
        """Kill the server at a random point of a turn."""
        self._wait_for_servers()
        time.sleep(self._rng.uniform(0, 0.3))
        self._servers[name].kill_process()
        self._wait_for_servers()

    def _inject_purge_fault(self, kind):
        self._wait_until("an erase", lambda: purging.erase_secret(self.settings))
        return "(running)" if purging.kill_purge(self.settings, self._rng) else "(ended)"

    def _wait_for_servers(self):
        """Restart each server that has exited, and wait until all have acknowledged a turn."""
        counts = {server: server.acknowledged for server in self._servers.values()}

        def have_replied():
            for server in counts:
                if server.process.poll() is not None:
                    server.start_process()
            return all(server.acknowledged > count for server, count in counts.items())

        self._wait_until("the servers' replies", have_replied)

    def _inject_postgres_fault(self, stop):
        pid_file = self.settings.postgres_directory / "data" / "postmaster.pid"
        self._wait_until("Postgres to start", self._is_postgres_up)
        with self.connect() as conn:
            postmaster = int(pid_file.read_text().split()[0])
            os.kill(conn.info.backend_pid if "session" in stop else postmaster, STOP_SIGNALS[stop])
            self._wait_until("Postgres to stop", lambda: not self._is_postgres_up(conn))
        # The workers must restart Postgres themselves.

    def _inject_ollama_fault(self, kind):
        target = self._rng.choice(ollama_faults.TARGETS)
        self.ollama.intercept = injector = ollama_faults.FaultInjector(kind, target, self._rng)
        self._wait_until(f"a request from the {target}", injector.done.is_set)
        return f"({target})"

    def _finish_run(self):
        """Let the surviving workers run their final turns and complete upkeep."""

        def is_finished():
            notes, servers = self.journal.read_events().notes, self._servers.values()
            have_workers_finished = sum("finished" in note for note in notes) == WORKERS
            return have_workers_finished and all(server.is_stopped for server in servers)

        self._wait_for_turns(2 * len(workload.MODELS))
        self._wait_for_servers()
        for server in self._servers.values():
            server.is_finishing = True
        for _, pipe in self._workers:
            pipe.send("finish")
        self._wait_until("the last turns", is_finished)
        with self.connect() as conn, suppress(ProgressTimeout):  # The invariants report the rest.
            due = "SELECT FROM conversations WHERE due_since IS NOT NULL"
            self._wait_until("upkeep", lambda: not conn.execute(due).rowcount)
        self.stop_workers()
        run_pending_purge(self.settings)
        self.unpurged_files = purging.list_files_with_secret(self.settings.home)

    def _wait_for_turns(self, count):
        expected = self.journal.read_events().acknowledged + count
        self._wait_until("a reply", lambda: self.journal.read_events().acknowledged >= expected)

    def _wait_until(self, description, condition):
        def poll_condition():
            if condition():
                return True
            self._skip_backoff()
            return False

        if not poll_until(poll_condition, TIMEOUT_SECONDS):
            errors = [a.error for a in self.journal.read_events().attempts.values() if a.error]
            raise ProgressTimeout(
                f"Timed out waiting for {description}. The last errors: {errors[-3:]}"
            )

    def _skip_backoff(self):
        """Make failed upkeep due now, instead of after its backoff of up to five minutes."""
        if next(self._polls) % 50 == 0:
            with suppress(psycopg.Error), psycopg.connect(self._url, autocommit=True) as conn:
                conn.execute(
                    """UPDATE memorist.conversations SET retry_at = now() WHERE id IN (
                           SELECT id FROM memorist.conversations WHERE retry_at > now()
                           FOR NO KEY UPDATE SKIP LOCKED)"""
                )

    def _is_postgres_up(self, conn=None):
        try:
            if conn is None:
                psycopg.connect(self._url).close()
            else:
                conn.execute("SELECT")
        except psycopg.Error:
            return False
        return True

    def _start_worker(self, index):
        receiver, sender = processes.Pipe(duplex=False)
        worker_id = next(self._worker_ids)
        arguments = (worker_id, index, self._seed, self.settings, self.journal.path, receiver)
        process = processes.Process(target=worker.run_worker, args=arguments, daemon=True)
        process.start()
        receiver.close()
        return process, sender

    async def _record_initial_weights(self):
        days = [
            workload.LAST_INITIAL_DAY - timedelta(days_ago)
            for days_ago in range(self.initial_weights)
        ]
        for user in workload.MODELS:
            account = await open_account(user, self.settings)
            initial_weights = [
                Measurement("weight", day, workload.get_weight(user), "kg") for day in days
            ]
            await measurements.record_measurements(account, WEIGHT, initial_weights)
        self._url = account.db.url


@contextmanager
def open_harness(directory, faults, seed):
    harness = FaultHarness(directory, faults, seed)
    try:
        yield harness
    finally:
        harness.stop_workers()
        harness.ollama.stop()
        embedded.stop_postgres(harness.settings)
