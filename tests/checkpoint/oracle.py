"""Saves randomized YOLO models in the upstream formats, together with their raw outputs.

It runs in a subprocess, because importing Ultralytics patches PyTorch and OpenCV.
"""

import copy
import sys
from pathlib import Path
from types import ModuleType

import dill
import torch
from torch import nn
from ultralytics import YOLO
from ultralytics.nn.modules import DFL, Conv
from ultralytics.nn.tasks import DetectionModel

torch.manual_seed(0)
IMAGES = torch.rand(2, 3, 64, 96)


def initialize_random_weights(model):
    """Keep the norm statistics near the batch's, so that activations neither vanish nor explode."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum, norm.eps = 1.0, 0.001
        norm.weight.uniform_(0.2, 0.5)
        norm.bias.normal_(0, 0.5)
    for name, parameter in model.named_parameters():
        if name.endswith((".2.weight", ".2.bias")):
            parameter.normal_(0, 0.3)
    model.train()(torch.rand(4, 3, 128, 128))
    for norm in norms:
        norm.running_mean.add_(torch.randn_like(norm.running_mean) * norm.running_var.sqrt() / 5)
        norm.running_var.mul_(torch.rand_like(norm.running_var) / 2 + 1)


def save_ultralytics_model(name, classes, directory, legacy_name=None):
    yolo = YOLO(f"{name}.yaml")
    yolo.model = DetectionModel(f"{name}.yaml", nc=len(classes), verbose=False)
    yolo.model.names = dict(enumerate(classes))
    if legacy_name:  # Some releases omit this activation, and pickle with dill.
        yolo.model.model[9].cv1.act = nn.Identity()
    initialize_random_weights(yolo.model)
    path = directory / f"{legacy_name or name}.pt"
    yolo.save(path)
    if legacy_name:
        torch.save(torch.load(path, weights_only=False), path, pickle_module=dill)
    model = YOLO(path).model.float().eval()
    model.model[-1].train()  # so that YOLOv10 runs both heads
    for layer in model.model[-1].children():
        layer.eval()
    raw = model(IMAGES)
    heads = [raw["one2one"], raw["one2many"]] if "one2one" in raw else [raw]
    return [torch.cat([head["boxes"], head["scores"]], 1) for head in heads]


class DualDDetect(nn.Module):
    """The official head: cv2 and cv3 belong to PGI, and the box branches have four groups."""

    def __init__(self, classes):
        super().__init__()

        def build_branches(width, outputs, groups):
            return nn.ModuleList(
                nn.Sequential(
                    Conv(c, width, 3),
                    Conv(width, width, 3, g=groups),
                    nn.Conv2d(width, outputs, 1, groups=groups),
                )
                for c in (64, 96, 128)
            )

        self.cv2, self.cv3 = build_branches(64, 64, 4), build_branches(80, classes, 1)
        self.cv4, self.cv5 = build_branches(64, 64, 4), build_branches(80, classes, 1)
        self.dfl, self.dfl2 = DFL(16), DFL(16)

    def forward(self, maps):
        def run_branches(maps, *branches):
            levels = zip(maps, *branches, strict=True)
            return torch.cat([torch.cat([b(x), c(x)], 1).flatten(2) for x, b, c in levels], 2)

        return [
            run_branches(maps[3:], self.cv4, self.cv5),
            run_branches(maps[:3], self.cv2, self.cv3),
        ]


class OfficialModel(nn.Module):
    """The layers of the official yolov9-t.yaml, made of Ultralytics' blocks of the same names."""

    def __init__(self, classes):
        super().__init__()
        layers = list(DetectionModel("yolov9t.yaml", verbose=False).model)[:22]
        pgi_layers, head = copy.deepcopy(layers[9:16]), DualDDetect(len(classes))
        pgi_layers[0].f, head.f = 8, [28, 25, 22, 15, 18, 21]
        self.model, self.names = nn.Sequential(*layers, *pgi_layers, head), classes

    def forward(self, x):
        maps = [x]
        for layer in self.model:
            inputs = [maps[n + 1 if n >= 0 else n] for n in torch.tensor(layer.f).view(-1)]
            maps.append(layer(inputs if len(inputs) > 1 else inputs[0]))
        return maps[-1]


def save_official_model(classes, directory):
    for name in ("models", "models.yolo"):
        sys.modules[name] = ModuleType(name)
    for model_class in (OfficialModel, DualDDetect):
        model_class.__module__ = "models.yolo"
        setattr(sys.modules["models.yolo"], model_class.__name__, model_class)
    initialize_random_weights(model := OfficialModel(classes))
    content = dict(
        model=OfficialModel(classes).half(), ema=model.half(), opt=dict(data=Path("a.yaml"))
    )
    torch.save(content, directory / "official.pt")
    return model.float().eval()(IMAGES)


if __name__ == "__main__":
    directory, classes = Path(sys.argv[1]), ["tower", "pole"]
    with torch.no_grad():
        outputs = {
            name: save_ultralytics_model(name, classes, directory)
            for name in ("yolov9s", "yolo11s", "yolov10s")
        }
        outputs["yolov9t"] = save_ultralytics_model(
            "yolov9t", [f"c{n}" for n in range(80)], directory
        )
        outputs["legacy"] = save_ultralytics_model("yolo11s", classes, directory, "legacy")
        outputs["official"] = save_official_model(classes, directory)
    YOLO(directory / "yolov9t.pt").fuse().save(directory / "fused.pt")
    relu = YOLO(directory / "yolov9t.pt")
    relu.model.model[0].act = nn.ReLU()
    relu.save(directory / "relu.pt")
    YOLO("yolov8n.yaml").save(directory / "yolov8n.pt")
    torch.save(dict(outputs, images=IMAGES), directory / "outputs.pth")
