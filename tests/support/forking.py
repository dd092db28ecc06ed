"""Runs Python code in a child of a process that has done the imports, which take two seconds."""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_INITIAL_PYTHONPATH = os.environ.get("PYTHONPATH")

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "memorist.chat.chat", "memorist.cli.main"])


def run_python(*arguments, stdin="", cwd=None):
    """Return the result of `python -m MODULE ...` or `python SCRIPT ...`, in our environment."""
    if os.environ.get("PYTHONPATH") != _INITIAL_PYTHONPATH:  # It applies only at start-up.
        options = {"input": stdin, "cwd": cwd, "capture_output": True, "text": True}
        return subprocess.run([sys.executable, *arguments], check=False, **options)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("stdin", "stdout", "stderr")]
        paths[0].write_text(stdin)
        child_arguments = arguments, dict(os.environ), cwd or Path.cwd(), paths
        process = processes.Process(target=_run_child, args=child_arguments)
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        outputs = (path.read_text() for path in paths[1:])
        return subprocess.CompletedProcess(arguments, process.exitcode, *outputs)


def _run_child(arguments, environment, cwd, paths):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    for descriptor, path in enumerate(paths):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
        os.set_inheritable(descriptor, True)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    try:
        if arguments[0] == "-m":
            sys.argv = list(arguments[1:])
            runpy.run_module(arguments[1], run_name="__main__")
        else:
            sys.argv, sys.path[0] = list(arguments), str(cwd)
            runpy.run_path(arguments[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # A forked child skips them, and one starts the upkeep worker.
