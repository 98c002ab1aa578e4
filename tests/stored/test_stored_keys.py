"""The keys of format version 1, which renaming a dataclass field must not change."""

from dataclasses import dataclass, fields
from typing import ClassVar

import pytest

from mmgdv.checkpoint.metadata import InferenceMetadata, ModelMetadata
from mmgdv.datasets.corruptions import Degradation
from mmgdv.evaluation.error_analysis import DetectionError
from mmgdv.study.records import JobSummary
from mmgdv.utils.versioning import from_record, to_record

STORED_KEYS = {
    JobSummary: "detector round config note mmgdv_version seed first_weights input_size epochs "
    "train_seconds params params_deployed gflops file_bytes",
    Degradation: "coarser haze depth airlight light",
    DetectionError: "kind image name xyxy score",
    ModelMetadata: "config_name data gsd_m image_size input_size object_size tones threshold "
    "scene_threshold epochs seed val splits pretrained_on mmgdv_version format_version",
    InferenceMetadata: "name classes gsd_m zoom input_size object_px tones threshold any_size "
    "screener_threshold screener_shrink calibration max_gsd_m band_order_invariant val_AP50 "
    "format_version",
}


@pytest.mark.parametrize("record_type", STORED_KEYS)
def test_records_keep_their_stored_keys(record_type):
    instance = record_type(*range(len(fields(record_type))))
    assert list(to_record(instance)) == STORED_KEYS[record_type].split()
    assert from_record(record_type, to_record(instance)) == instance


def test_field_is_stored_under_its_declared_key():
    @dataclass
    class Record:
        scale_factor: float = 1.0
        STORED_KEYS: ClassVar = dict(scale_factor="zoom")

    assert to_record(Record(2.0)) == dict(zoom=2.0)
    assert from_record(Record, dict(zoom=3.0)) == Record(3.0)
