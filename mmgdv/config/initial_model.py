"""What config resolution needs to know about the checkpoint that a run starts or resumes from."""

from dataclasses import dataclass

from mmengine.config import Config


@dataclass(frozen=True)
class InitialModel:
    """The plain values of a checkpoint that "auto" anchors and resolutions are inherited from.

    Attributes:
        config: The config stored in the checkpoint, if any.
        has_head: Whether the weights include more than a backbone.
        is_resumed: Whether the run resumes from the checkpoint, rather than fine-tuning it.
        overlaps_dataset: Whether any training image was in a split of the checkpoint's run.
        gsd_m: The resolution of its training images, in metres per pixel.
        image_size: The image side, in pixels, that it scales to ``input_size``.
    """

    classes: tuple[str, ...]
    config: Config | None
    has_head: bool
    is_resumed: bool
    overlaps_dataset: bool
    gsd_m: float | None
    image_size: int | None
    input_size: int | None
