"""Checks that a config's model can learn from boxes, and locates its pretrained parts."""

from mmengine.config import Config

from mmgdv.compat.missing_packages import validate_package_installed
from mmgdv.config.nodes import ConfigNode, get_type_name, iter_nodes
from mmgdv.errors import ConfigError

_NEEDS_MASKS = "predicts masks, and the labels are boxes"
# A model that sets one of these keys needs more than images with boxes.
_UNSUPPORTED_KEYS = dict(
    tracker="is a tracker, which needs videos",
    language_model="needs text prompts",
    semi_train_cfg="is semi-supervised, and needs a second, unlabelled dataset",
    teacher_ckpt="needs a teacher that was trained on the same classes",
    loss_pose="predicts keypoints, and the labels are boxes",
    mask_head=_NEEDS_MASKS,
    loss_mask=_NEEDS_MASKS,
    panoptic_head=_NEEDS_MASKS,
)


def validate_model(config: Config) -> None:
    """Reject a model that needs a missing package, or other inputs than images with boxes."""
    nodes = list(iter_nodes(config.model))
    prefix = f"The model of {config.filename}, {get_type_name(config.model)},"
    for key, reason in _UNSUPPORTED_KEYS.items():
        if any(node.get(key) for node in nodes):
            raise ConfigError(f"{prefix} {reason} (config key {key}). Choose a box detector.")
    if get_type_name(config.model) == "Detectron2Wrapper":
        raise ConfigError(f"{prefix} is built by the package detectron2, which is not supported.")
    if "roi_head" in config.model and not config.model.get("rpn_head"):
        raise ConfigError(f"{prefix} needs precomputed proposals. Choose one with an rpn_head.")
    for node in nodes:
        validate_package_installed(node.get("_scope_") or str(node.get("type")).partition(".")[0])


def find_backbones(model: ConfigNode) -> list[ConfigNode]:
    """Return the backbone, then its copies: that of an RFP neck, and a C4 model's last stage."""
    keys = ("backbone", "rfp_backbone", "shared_head")
    return [node[key] for key in keys for node in iter_nodes(model) if node.get(key)]


def normalize_pretrained_options(model: ConfigNode) -> None:
    """Name the backbone's weights in one ``Pretrained`` initializer, and remove its copies' own.

    Upstream backbones would otherwise download and unpickle the weights themselves.
    """
    for backbone in find_backbones(model):
        source = backbone.pop("pretrained", None)
        if isinstance(init_cfg := backbone.get("init_cfg"), dict) and "checkpoint" in init_cfg:
            source = backbone.pop("init_cfg")["checkpoint"]
        if source and backbone is model.get("backbone"):
            backbone["init_cfg"] = dict(type="Pretrained", checkpoint=source)
