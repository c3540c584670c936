"""What a sample sheet's index page lists, whichever mode ran the sheet."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from cellsight.studies.samplesheet import SampleSheet
from cellsight.v1.tasks_pb2 import SheetPlace


class Part(BaseModel):
    """A sample or a study of a sheet."""

    name: str
    folder: str
    # Why the sheet's last run of it failed.
    error: str = ""
    # Why a study lags behind its samples.
    refresh_error: str = ""


class Listing(BaseModel):
    name: str
    samples: list[Part] = []
    groups: list[Part] = []

    @property
    def parts(self) -> list[Part]:
        return [*self.samples, *self.groups]


@dataclass(frozen=True)
class Outcome:
    """A sample's or a study's run.json, or else why it failed and the exit status of that."""

    name: str
    folder: str
    record: dict[str, Any] | None = None
    error: str = ""
    exit_code: int = 0

    @property
    def part(self) -> Part:
        return Part(name=self.name, folder=self.folder, error=self.error)


def listing_of(name: str, sheet: SampleSheet) -> Listing:
    return Listing(
        name=name,
        samples=[Part(name=row.options.sample, folder=row.folder) for row in sheet.rows],
        groups=[Part(name=study.options.sample, folder=study.folder) for study in sheet.groups],
    )


def places_in(sheet: SampleSheet) -> dict[str, SheetPlace]:
    """Each run's place, by its folder."""
    places = {part.folder: SheetPlace(folder=part.folder) for part in sheet.groups}
    study_of = {member: study for study in sheet.groups for member in study.members}
    for row in sheet.rows:
        place = places[row.folder] = SheetPlace(folder=row.folder)
        if study := study_of.get(row.options.sample):
            place.study, place.study_folder = study.options.sample, study.folder
    return places
