"""Runs eval cases through LangSmith's `aevaluate`, with one experiment per configuration.

No request is sent to LangSmith unless `Batch.upload` is set.
"""

import asyncio
import io
from collections.abc import Callable, Coroutine, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from statistics import fmean
from typing import Any
from uuid import UUID

from langsmith import Client, aevaluate
from langsmith.schemas import Example
from langsmith.utils import LangSmithError

from memorist.core.errors import MemoristError, SetupError
from memorist.core.progress import print_notice, show_progress
from memorist.core.text import to_single_line
from memorist.core.types import ProgressCallback
from memorist.evals.configurations import Configuration
from memorist.evals.reporting.journal import Journal, compute_fingerprint
from memorist.evals.reporting.results import METRIC_LABELS, CaseResult
from memorist.evals.turn_recorder import run_isolated


@dataclass(frozen=True, slots=True)
class EvalCase:
    """One unit of work in a batch.

    `identity` holds every input of its results except the configuration. `run` receives the
    configurations without a result, and returns results for the first and any that share its work.
    """

    name: str
    inputs: dict[str, Any]
    identity: Any
    run: Callable[[Sequence[Configuration]], Coroutine[Any, Any, list[CaseResult]]]


@dataclass(frozen=True, slots=True)
class Batch:
    name: str
    configurations: Sequence[Configuration]
    journal: Journal
    concurrency: int = 1
    upload: bool = False


async def run_batch(batch: Batch, cases: Sequence[EvalCase]) -> list[CaseResult]:
    """Run every case under every configuration; return results in configuration, case order."""
    runner = _BatchRunner(batch, cases)
    try:
        client, examples = await asyncio.to_thread(_prepare_dataset, batch, cases)
        batch.journal.prepare_path("")  # Fail early if the directory cannot be created.
        with show_progress("Evaluating") as runner.progress:
            for configuration in batch.configurations:
                await runner.run_experiment(client, examples, configuration)
        if batch.upload:
            await asyncio.to_thread(client.flush)
    except LangSmithError as error:
        raise SetupError(
            f"LangSmith refused the upload: {to_single_line(str(error), 200)}. "
            "Check LANGSMITH_API_KEY and LANGSMITH_ENDPOINT."
        ) from error
    finally:
        await runner.cancel_cases()
    crash = "The case raised an unexpected exception, which is logged above."
    return [
        runner.get_result(case, c) or CaseResult(case=case.name, configuration=c.name, error=crash)
        for c in batch.configurations
        for case in cases
    ]


class _BatchRunner:
    def __init__(self, batch: Batch, cases: Sequence[EvalCase]) -> None:
        self._batch = batch
        self._cases = {case.name: case for case in cases}
        self._keys = {
            (case.name, c.name): compute_fingerprint(case.name, case.identity, c.name)
            for case in cases
            for c in batch.configurations
        }
        self._completed_count = sum(
            batch.journal.get_result(key) is not None for key in self._keys.values()
        )
        self._running_tasks: set[asyncio.Task[list[CaseResult]]] = set()
        self._is_cancelled = False
        self.progress: ProgressCallback = lambda done, total: None

    def get_result(self, case: EvalCase, configuration: Configuration) -> CaseResult | None:
        return self._batch.journal.get_result(self._keys[case.name, configuration.name])

    async def run_experiment(
        self, client: Client, examples: list[Example], configuration: Configuration
    ) -> None:
        async def run_example(inputs: dict[str, Any]) -> dict[str, Any]:
            case = self._cases[inputs["case"]]
            if not self.get_result(case, configuration):
                await self._run_case(case, configuration)
            result = self.get_result(case, configuration)
            return result.model_dump(mode="json") if result else {}

        batch = self._batch
        self.progress(self._completed_count, len(self._keys))
        # Suppress LangSmith's banner and progress bar, which bind to these streams now.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            results = await aevaluate(
                run_example,
                data=examples,
                evaluators=[_build_feedback],
                experiment_prefix=f"{batch.name} {configuration.name}",
                metadata={"configuration": configuration.name},
                max_concurrency=batch.concurrency,
                client=client,
                upload_runs=batch.upload,
                disable_evaluator_tracing=True,
                blocking=False,
            )
            await asyncio.sleep(0)
        await results.wait()
        if batch.upload:
            print_notice(f"Uploaded the experiment {results.experiment_name}.")

    async def cancel_cases(self) -> None:
        """Cancel the running cases, which `aevaluate` leaves running when it is cancelled."""
        self._is_cancelled = True
        for task in self._running_tasks:
            task.cancel()
        await asyncio.gather(*self._running_tasks, return_exceptions=True)

    async def _run_case(self, case: EvalCase, first: Configuration) -> None:
        if self._is_cancelled:
            raise asyncio.CancelledError
        others = [
            c for c in self._batch.configurations if c != first and not self.get_result(case, c)
        ]

        task = asyncio.create_task(run_isolated(case.run([first, *others])))
        self._running_tasks.add(task)
        try:
            results = await task
        except MemoristError as error:
            results = [CaseResult(case=case.name, configuration=first.name, error=str(error))]
        finally:
            self._running_tasks.discard(task)
        for result in results:
            self._batch.journal.save_result(self._keys[case.name, result.configuration], result)
        self._completed_count += len(results)
        self.progress(self._completed_count, len(self._keys))


def _build_feedback(outputs: dict[str, Any]) -> dict[str, Any]:
    """Convert a serialized `CaseResult` to LangSmith feedback, with one mean per metric."""
    scores = [probe["scores"] for probe in outputs.get("findings", [])]
    feedback = [{"key": "error", "score": float(not outputs or bool(outputs["error"]))}]
    for metric in METRIC_LABELS:
        if values := [score[metric] for score in scores if metric in score]:
            feedback.append({"key": metric, "score": round(fmean(values), 4)})
    return {"results": feedback}


def _prepare_dataset(batch: Batch, cases: Sequence[EvalCase]) -> tuple[Client, list[Example]]:
    """Return a client and one example per case, uploading missing ones if `batch.upload` is set."""
    inputs = [{"case": case.name, **case.inputs} for case in cases]
    if not batch.upload:
        # Without `info`, or with batching, the client requests it from the service.
        client = Client(auto_batch_tracing=False, info={})
        return client, [Example(id=UUID(int=n), inputs=item) for n, item in enumerate(inputs, 1)]
    client = Client()
    name = f"{batch.name} {compute_fingerprint(inputs)[:8]}"
    if not client.has_dataset(dataset_name=name):
        client.create_dataset(name)
    dataset_id = client.read_dataset(dataset_name=name).id
    existing = {item.inputs["case"] for item in client.list_examples(dataset_id) if item.inputs}
    if missing := [{"inputs": item} for item in inputs if item["case"] not in existing]:
        client.create_examples(dataset_id=dataset_id, examples=missing)
    return client, list(client.list_examples(dataset_id))
