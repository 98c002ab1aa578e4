"""Ultralytics with SAHI on a scene: in OpenVINO int8, or batched in float16 on a GPU.

``detect_vs_sahi.py`` runs it in the peer's environment: first to export a trained model, then for
each scene.
"""

import argparse
import os
from pathlib import Path

TILE_PX, OVERLAP, CONFIDENCE = 512, 0.2, 0.4


def export_model(run: Path) -> None:
    from ultralytics import YOLO

    model = YOLO(run / "run/weights/last.pt")
    model.export(format="openvino", quantize=8, imgsz=TILE_PX, data=run / "data/data.yaml")


def detect_scene(run: Path, scene: Path, out: Path, confidence: float) -> None:
    import geopandas
    import rasterio
    import shapely
    import torch
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    on_gpu = torch.cuda.is_available()
    weights = next(run.glob("run/weights/last" + (".pt" if on_gpu else "_*openvino_model")))
    model = AutoDetectionModel.from_pretrained(
        "ultralytics",
        model_path=str(weights),
        confidence_threshold=confidence,
        image_size=TILE_PX,
        device="cuda:0" if on_gpu else "cpu",
    )
    if on_gpu:
        model.model.overrides["quantize"] = 16
    with rasterio.open(scene) as raster:
        pixels = raster.read().transpose(1, 2, 0).copy()
        transform, crs = raster.transform, raster.crs
    predictions = get_sliced_prediction(
        pixels,
        model,
        slice_height=TILE_PX,
        slice_width=TILE_PX,
        overlap_height_ratio=OVERLAP,
        overlap_width_ratio=OVERLAP,
        perform_standard_pred=False,
        batch_size=32 if on_gpu else 1,
        verbose=0,
    ).object_prediction_list
    corners = (prediction.bbox.to_xyxy() for prediction in predictions)
    boxes = [
        shapely.box(*transform * (x1, y2), *transform * (x2, y1)) for x1, y1, x2, y2 in corners
    ]
    scores = dict(score=[prediction.score.value for prediction in predictions])
    geopandas.GeoDataFrame(scores, geometry=boxes, crs=crs).to_file(out, layer="boxes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the directory that peer_train.py wrote")
    parser.add_argument("--scene", type=Path)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--confidence", type=float, default=CONFIDENCE)
    args = parser.parse_args()
    run = args.run.resolve()
    os.environ.update(
        CI="true", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=f"{run}/settings"
    )
    if args.scene:
        detect_scene(run, args.scene, args.out, args.confidence)
    else:
        export_model(run)


if __name__ == "__main__":
    main()
