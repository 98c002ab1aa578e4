"""Sentences that state which differences between detectors are significant."""

from mmgdv.study.results import CollectedResults, Comparison
from mmgdv.utils.text import format_count

_MAX_LISTED_PAIRS = 5


def summarize_findings(results: CollectedResults) -> list[str]:
    """Return one sentence for each metric, on the comparisons of the first condition."""
    condition, findings = results.conditions[0], []
    all_comparisons = results.compare_detectors(condition)
    for metric in results.study.metrics if all_comparisons else ():
        comparisons = [item for item in all_comparisons if item.metric == metric]
        ranked_pairs = [_rank_pair(item) for item in comparisons if item.interval.sign]
        clauses = [
            f"{better} is better than {worse}" for better, worse in ranked_pairs[:_MAX_LISTED_PAIRS]
        ]
        if len(ranked_pairs) > _MAX_LISTED_PAIRS:
            clauses.append(f"{len(ranked_pairs) - _MAX_LISTED_PAIRS} more pairs differ")
        if other_count := len(comparisons) - len(ranked_pairs):
            scope = f" in the other {format_count(other_count, 'pair')}" if ranked_pairs else ""
            clauses.append(f"no difference is significant{scope}")
        findings.append(f"By {metric} on {condition}: {'; '.join(clauses)}.")
    return findings


def describe_comparison(comparison: Comparison) -> str:
    if comparison.interval.sign:
        return f"{_rank_pair(comparison)[0]} is better"
    return f"not significant in {format_count(comparison.round_count, 'round')}"


def _rank_pair(comparison: Comparison) -> tuple[str, str]:
    """Return the names of the better and the worse detector."""
    first, second = comparison.first, comparison.second
    return (first, second) if comparison.interval.sign > 0 else (second, first)
