"""Chooses the builder of a diff's report for a file: of two versions, variants, or `--across`."""

from collections.abc import Mapping
from dataclasses import replace

from rulesim.report.diff.across import across_document
from rulesim.report.diff.builder import diff_document
from rulesim.report.diff.rankings import variants_document
from rulesim.report.document import Document
from rulesim.study.across.study import DiffResult


def file_document(
    found: DiffResult, explains: Mapping[str, str | None] = {}, every_metric: bool = False
) -> Document:
    """Return the report that stands alone. With `every_metric`, variants are ranked by each."""
    if found.is_across:
        document = across_document(found, explains, for_file=True)
    elif found.first[0].name:
        document = variants_document(found.first, every_metric, for_file=True)
    else:
        document = diff_document(found.first[0], explains.get(""), for_file=True)
    deadlocks = next(filter(None, found.deadlock_alerts.values()), [])
    return replace(document, alerts=[*document.alerts, *deadlocks])
