"""Computes means and 95% confidence intervals from case results."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import fmean, median

import numpy as np
from pydantic import BaseModel

from memorist.evals.reporting.results import METRIC_LABELS, CaseResult, Metric

_Z = 1.96
_RESAMPLE_COUNT = 2000


class Estimate(BaseModel):
    mean: float
    low: float
    high: float
    count: int

    def __str__(self) -> str:
        return f"{self.mean:.2f} [{self.low:.2f}, {self.high:.2f}]"


class ConfigurationSummary(BaseModel):
    """The statistics of one configuration. Token counts and latency cover only probes.

    `ratio` is the last configuration's headline score divided by this one's, on shared cases.
    """

    configuration: str
    scores: dict[Metric, Estimate]
    kinds: dict[str, Estimate]
    ratio: Estimate | None
    causes: dict[str, int]
    void: dict[str, int]
    unscored: dict[str, int]
    errors: dict[str, str]
    mean_input_tokens: float
    mean_output_tokens: float
    median_seconds: float


def estimate_mean(cases: Sequence[Sequence[float]]) -> Estimate:
    """Return the mean of all scores in `cases`, with an interval that is clustered by case.

    Binary scores use the Wilson interval, which is valid at 0 and 1; others use the normal one.
    """
    values = [value for case in cases for value in case]
    count, mean = len(values), fmean(values)
    probe_variation = sum((value - mean) ** 2 for value in values)
    case_variation = sum((sum(case) - mean * len(case)) ** 2 for case in cases)
    if count == 1 or set(values) <= {0, 1}:
        size = (
            count * probe_variation / case_variation if case_variation > probe_variation else count
        )
        centre = (size * mean + _Z**2 / 2) / (size + _Z**2)
        margin = _Z * sqrt(size * mean * (1 - mean) + _Z**2 / 4) / (size + _Z**2)
    else:
        centre, margin = mean, _Z * sqrt(max(probe_variation, case_variation) / count / (count - 1))
    return Estimate(
        mean=mean, low=max(0, centre - margin), high=min(1, centre + margin), count=count
    )


def summarize_results(
    results: Sequence[CaseResult], headline: Metric
) -> list[ConfigurationSummary]:
    groups: dict[str, list[CaseResult]] = {}
    for result in results:
        groups.setdefault(result.configuration, []).append(result)
    last_group = list(groups.values())[-1]
    return [_summarize_group(group, last_group, headline) for group in groups.values()]


def _summarize_group(
    group: list[CaseResult], last_group: list[CaseResult], headline: Metric
) -> ConfigurationSummary:
    probes = [probe for result in group for probe in result.findings]
    turns = [f.exchange for f in probes if f.exchange and "rows" not in f.scores]
    kinds = {kind: _get_scores(group, headline, kind) for kind in sorted({f.kind for f in probes})}
    metrics = {metric: _get_scores(group, metric) for metric in METRIC_LABELS}
    return ConfigurationSummary(
        configuration=group[0].configuration,
        scores={metric: estimate_mean(list(v.values())) for metric, v in metrics.items() if v},
        kinds={kind: estimate_mean(list(v.values())) for kind, v in kinds.items() if v},
        ratio=None if group is last_group else _estimate_ratio(last_group, group, headline),
        causes=Counter(probe.cause for probe in probes if probe.cause),
        void=Counter(probe.void for probe in probes if probe.void),
        unscored=Counter(reason for probe in probes for reason in probe.unscored.values()),
        errors={result.case: result.error for result in group if result.error},
        mean_input_tokens=fmean([e.input_tokens for e in turns] or [0]),
        mean_output_tokens=fmean([e.output_tokens for e in turns] or [0]),
        median_seconds=median([e.seconds for e in turns] or [0]),
    )


def _get_scores(
    group: list[CaseResult], metric: Metric, kind: str | None = None
) -> dict[str, list[float]]:
    """Return the `metric` scores by case name, optionally only for probes of one `kind`."""
    scores: dict[str, list[float]] = {}
    for result in group:
        for probe in result.findings:
            if metric in probe.scores and kind in (None, probe.kind):
                scores.setdefault(result.case, []).append(probe.scores[metric])
    return scores


def _estimate_ratio(
    dividend: list[CaseResult], divisor: list[CaseResult], metric: Metric
) -> Estimate | None:
    """Estimate the ratio by a paired bootstrap; return None if the divisor is often zero."""
    left, right = _get_scores(dividend, metric), _get_scores(divisor, metric)
    pairs = np.array([(sum(left[case]), sum(right[case])) for case in left if case in right])
    if len(pairs) < 2:
        return None
    rng = np.random.default_rng(0)
    sums = np.array([rng.choice(pairs, len(pairs)).sum(axis=0) for _ in range(_RESAMPLE_COUNT)])
    if np.mean(sums[:, 1] == 0) > 0.02:
        return None
    low, high = np.percentile(sums[:, 0] / np.maximum(sums[:, 1], 1e-9), [2.5, 97.5])
    numerator, denominator = pairs.sum(axis=0)
    return Estimate(mean=numerator / denominator, low=low, high=high, count=len(pairs))
