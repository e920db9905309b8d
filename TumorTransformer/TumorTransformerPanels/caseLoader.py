"""Cases' scans, decoded by a worker and read ahead."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from TumorTransformerLib.files import digest
from TumorTransformerLib.study.cases import Case
from TumorTransformerLib.study.stamps import case_stamp, file_stamp
from TumorTransformerLib.study.store import Study

from .worker import Job, Worker

_JOB = "viewing.view_case"


def viewKey(study: Study, case: Case) -> str:
    """Changes with anything that is shown of the case."""
    transforms = [path for name in case.scans if (path := study.transform_path(case, name)).is_file()]
    return digest(str(study.folder), case.id, case_stamp(study, case), [file_stamp(path) for path in transforms])


class CaseLoader:
    def __init__(self, worker: Worker, arrived: Callable[[], None]) -> None:
        self._worker, self._arrived = worker, arrived
        self._views: dict[str, Any] = {}
        self._wanted: list[str] = []
        self._asked: dict[str, Job] = {}

    def get(self, key: str) -> Any:
        """The library's `CaseView`, or the reason that there is none, or None while it loads."""
        return self._views.get(key)

    def want(self, study: Study, cases: list[Case]) -> list[str]:
        """Hold just these, and load them in this order. Returns their keys."""
        self._wanted = keys = [viewKey(study, case) for case in cases]
        self._views = {key: view for key, view in self._views.items() if key in keys}
        self._worker.drop(_JOB)
        self._asked = {key: job for key, job in self._asked.items() if job is self._worker.current}
        for key, case in zip(keys, cases, strict=True):
            if key not in self._views and key not in self._asked:
                keep = partial(self._keep, key)
                self._asked[key] = Job(_JOB, {"study": study.folder, "case": case.id}, done=keep, failed=keep)
                self._worker.submit(self._asked[key])
        return keys

    def forget(self) -> None:
        self._views, self._wanted = {}, []

    def _keep(self, key: str, answer: dict[str, Any] | str) -> None:
        if key in self._wanted:
            self._views[key] = answer if isinstance(answer, str) else SimpleNamespace(**answer)
            self._arrived()
