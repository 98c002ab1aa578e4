"""mmgdv's nodes in MMEngine's registry tree.

MMEngine imports this module when a config says ``type="mmgdv.Name"``, so such configs need no
``custom_imports``.
"""

from mmengine import registry as root

AUTO = "auto"
"""In a config: a value that the data or the machine decides."""


def _create_child_registry(parent: root.Registry, *locations: str) -> root.Registry:
    return root.Registry(parent.name, parent=parent, scope="mmgdv", locations=list(locations))


MODELS = _create_child_registry(root.MODELS, "mmgdv.models", "mmgdv.models.baselines")
TASK_UTILS = _create_child_registry(root.TASK_UTILS, "mmgdv.models")
DATASETS = _create_child_registry(root.DATASETS, "mmgdv.datasets.dataset")
DATA_SAMPLERS = _create_child_registry(root.DATA_SAMPLERS, "mmgdv.datasets.batch_sampler")
TRANSFORMS = _create_child_registry(
    root.TRANSFORMS, "mmgdv.datasets.transforms.loading", "mmgdv.datasets.transforms.crops"
)
FUNCTIONS = _create_child_registry(root.FUNCTIONS, "mmgdv.datasets.transforms.crops")
METRICS = _create_child_registry(root.METRICS, "mmgdv.evaluation.detection_metric")
HOOKS = _create_child_registry(root.HOOKS, "mmgdv.engine.hooks")
LOOPS = _create_child_registry(root.LOOPS, "mmgdv.engine.loops", "mmgdv.engine.val_loop")
OPTIMIZERS = _create_child_registry(root.OPTIMIZERS, "mmgdv.optim.muon")
OPTIM_WRAPPERS = _create_child_registry(root.OPTIM_WRAPPERS, "mmgdv.optim.wrapper")
OPTIM_WRAPPER_CONSTRUCTORS = _create_child_registry(
    root.OPTIM_WRAPPER_CONSTRUCTORS, "mmgdv.optim.wrapper"
)
