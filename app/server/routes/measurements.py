"""Routes for measurements and their trend."""

import asyncio
import datetime as dt
from typing import Annotated, Literal, Self

from fastapi import Depends, Query, Request
from pydantic import BaseModel, Field

from memorist.core.errors import NotFound
from memorist.memory.dates.fields import DateOrder
from memorist.memory.records import WEIGHT, Tracker, measurements
from memorist.memory.records.files import read_measurement_file
from memorist.memory.records.table import FileOptions
from memorist.server.auth import Caller, UploadRoute, create_router
from memorist.server.files import RAW_BODY_SCHEMA, receive_upload
from memorist.server.schemas import Count, Name, RequestBody
from memorist.store.measurements import Measurement

router = create_router("measurements")
upload_router = create_router("measurements", UploadRoute)


async def _get_tracker(tracker: Literal["weight"], caller: Caller) -> Tracker:
    return measurements.apply_display_unit(caller.account, WEIGHT)


PathTracker = Annotated[Tracker, Depends(_get_tracker)]


class MeasurementResponse(BaseModel):
    date: dt.date
    value: float = Field(description="In the tracker's own unit: kg for weight.")
    shown: str = Field(description="In words, in the chosen unit or else the entered one.")

    @classmethod
    def from_measurement(cls, tracker: Tracker, measurement: Measurement) -> Self:
        return cls(
            date=measurement.day,
            value=measurement.value,
            shown=tracker.format_value(measurement.value, measurement.unit),
        )


class MeasurementSeries(BaseModel):
    """Oldest first. A figure is null where there are too few measurements for it."""

    unit: str
    measurements: list[MeasurementResponse]
    mean: float | None
    change: float | None = Field(description="The last value less the first.")
    weekly_trend: float | None = Field(description="The least-squares slope, per week.")


class MeasurementRequest(RequestBody):
    value: float
    unit: Name | None = Field(None, description="kg, lb or st. Default: kg.")
    date: dt.date | None = Field(None, description="Default: today.")


class StoredMeasurement(MeasurementResponse):
    replaced: MeasurementResponse | None

    @classmethod
    def from_result(cls, tracker: Tracker, result: measurements.RecordResult) -> Self:
        replaced = result.replaced
        return cls(
            **dict(MeasurementResponse.from_measurement(tracker, result.measurement)),
            replaced=MeasurementResponse.from_measurement(tracker, replaced) if replaced else None,
        )


class MeasurementImportReport(BaseModel):
    new: int
    replaced: int
    replacements: list[StoredMeasurement] = Field(description="The days whose value changed.")
    unchanged: int
    superseded: int = Field(description="Readings that a later one of their day replaced.")
    skipped: list[int] = Field(description="The lines that hold something, but no measurement.")


@router.get("/measurements/{tracker}")
async def list_measurements(
    path_tracker: PathTracker,
    caller: Caller,
    since: dt.date | None = None,
    until: dt.date | None = None,
    last: Annotated[Count | None, Query(description="Only the latest so many.")] = None,
) -> MeasurementSeries:
    history = await measurements.history(caller.account, path_tracker, since, until, last)
    return MeasurementSeries(
        unit=path_tracker.unit,
        measurements=[
            MeasurementResponse.from_measurement(path_tracker, measurement)
            for measurement in history.measurements
        ],
        mean=history.mean,
        change=history.change,
        weekly_trend=history.weekly_trend,
    )


@router.post("/measurements/{tracker}", status_code=201)
async def add_measurement(
    path_tracker: PathTracker, body: MeasurementRequest, caller: Caller
) -> StoredMeasurement:
    """Record a measurement. It replaces any value of the same day."""
    recorded = await measurements.record(
        caller.account, path_tracker, body.value, body.date, unit=body.unit
    )
    return StoredMeasurement.from_result(path_tracker, recorded)


@router.delete("/measurements/{tracker}/{date}", status_code=204)
async def delete_measurement(path_tracker: PathTracker, date: dt.date, caller: Caller) -> None:
    if not await measurements.delete_measurement(caller.account, path_tracker, date):
        raise NotFound(f"No {path_tracker.label} is recorded for {date}.")


@upload_router.post("/measurements/{tracker}/import", openapi_extra=RAW_BODY_SCHEMA)
async def import_measurements(
    path_tracker: PathTracker,
    caller: Caller,
    request: Request,
    filename: Annotated[str, Query(description="Its suffix tells the format.")] = "upload.csv",
    unit: Name | None = None,
    date_order: DateOrder | None = None,
    column: Name | None = None,
    person: Name | None = None,
    skip_bad: bool = False,
) -> MeasurementImportReport:
    """The body is a scale's export or a spreadsheet. The options are `memorist weight import`'s."""
    options = FileOptions(unit, date_order, column, person, skip_bad)
    async with receive_upload(request, caller, filename) as path:
        parsed_file = await asyncio.to_thread(
            read_measurement_file, path_tracker, path, caller.account.now(), options
        )
    recorded = await measurements.record_measurements(
        caller.account, path_tracker, parsed_file.measurements
    )
    new, replaced, unchanged = measurements.count_outcomes(recorded)
    return MeasurementImportReport(
        new=new,
        replaced=replaced,
        replacements=[
            StoredMeasurement.from_result(path_tracker, result)
            for result in recorded
            if result.replaced
        ],
        unchanged=unchanged,
        superseded=parsed_file.superseded_count,
        skipped=parsed_file.skipped_lines,
    )
