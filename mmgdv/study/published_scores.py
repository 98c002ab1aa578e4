"""The scores that the papers report, from each project's ``published.csv``."""

import csv
from collections import defaultdict
from functools import cache

from mmgdv.study.definition import Condition, Resolution, Study, load_study
from mmgdv.utils.package_data import PROJECT_DIRECTORY, list_builtin_studies


def read_published_scores(
    dataset_name: str | None, study: Study, condition_name: str
) -> dict[str, dict[str, str]]:
    """Return the formatted scores by column heading and detector name.

    The result is empty unless the condition and the training resolution are exactly a paper's.
    """
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    condition = next((item for item in study.conditions if item.name == condition_name), None)
    if not (dataset_name and (study.train_gsd_m, condition) in _list_published_settings()):
        return columns
    key = dataset_name, "own" if study.train_gsd_m is None else "mixed", condition_name
    for file in sorted(PROJECT_DIRECTORY.glob("*/published.csv")):
        for row in csv.DictReader(file.read_text("utf-8").splitlines()):
            if (row["data"], row["trained_at"], row["condition"]) == key:
                score = f"{row['mean']} ± {row['deviation']}" if row["deviation"] else row["mean"]
                remark = f" ({row['remark']})" if row["remark"] else ""
                columns[f"Published {row['metric']}"][row["detector"]] = score + remark
    return columns


@cache
def _list_published_settings() -> list[tuple[Resolution | None, Condition]]:
    studies = map(load_study, list_builtin_studies())
    return [(study.train_gsd_m, condition) for study in studies for condition in study.conditions]
