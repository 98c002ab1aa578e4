"""The protocol that every inference backend implements."""

from collections.abc import Sequence
from typing import Protocol

from mmgdv.evaluation.boxes import Boxes
from mmgdv.utils.image import Pixels


class InferenceBackend(Protocol):
    """A detector loaded into one runtime. It must be safe to call from several threads at once.

    Attributes:
        name: The runtime's name in log messages.
        thread_count: The number of threads that should read windows and call the backend.
    """

    name: str
    thread_count: int

    def __call__(self, images: Sequence[Pixels], min_score: float) -> list[Boxes]:
        """Detect the objects that score at least ``min_score``.

        Args:
            images: Square uint8 RGB images of one shape (S, S, 3). The sequence may be empty, and
                ``S`` may change between calls if the model has ``dynamic_input_size``.

        Returns:
            An array of shape (N, 6) for each image, after class-agnostic NMS: x1, y1, x2 and y2 in
            pixels, the score and the class index.
        """
