"""Runs the server in several processes, which accept connections on one socket."""

import asyncio
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from memorist.core.progress import print_notice
from memorist.core.settings import Settings
from memorist.server import launch
from memorist.server.app import create_app
from memorist.server.forwarding import WorkerGroup

_RESTART_DELAY_SECONDS = 1
_STOP_TIMEOUT_SECONDS = 15


def run_workers(settings: Settings, host: str, port: int, worker_count: int) -> None:
    """Serve from `worker_count` processes until interrupted, and restart any that exits."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        listener = stack.enter_context(launch.bind_socket(host, port))
        asyncio.run(launch.prepare_server(settings, launch.get_socket_url(listener)))
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="memorist-"))
        paths = [f"{directory}/{index}" for index in range(worker_count)]
        # These stay open here, so requests for a restarting worker wait in its backlog.
        private_listeners = [
            stack.enter_context(socket.create_server(path, family=socket.AF_UNIX)) for path in paths
        ]
        processes: dict[int, BaseProcess] = {}
        stack.callback(_stop_processes, processes)

        def start_worker(index: int) -> None:
            arguments = settings, WorkerGroup(paths, index), [listener, private_listeners[index]]
            context = multiprocessing.get_context("spawn")
            processes[index] = context.Process(target=_run_worker, args=arguments)
            processes[index].start()

        launch.start_listening(listener)
        for index in range(worker_count):
            start_worker(index)
        while True:
            sentinels = wait([process.sentinel for process in processes.values()])
            time.sleep(_RESTART_DELAY_SECONDS)
            for index in [key for key, each in processes.items() if each.sentinel in sentinels]:
                print_notice(f"Worker {index} exited with {processes[index].exitcode}. Restarting.")
                start_worker(index)


def _stop_processes(processes: dict[int, BaseProcess]) -> None:
    for process in processes.values():
        process.terminate()
    for process in processes.values():
        process.join(_STOP_TIMEOUT_SECONDS)
        process.kill()


def _run_worker(settings: Settings, group: WorkerGroup, listeners: list[socket.socket]) -> None:
    def stop_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    os.setpgid(0, 0)  # Ctrl-C reaches only the parent, which stops each worker once.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=stop_with_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        launch.run_on_server_loop(launch.serve_app(create_app(settings, group), listeners))
