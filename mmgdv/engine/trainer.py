"""The Runner for training, which saves checkpoints and resumes from them."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mmdet.models import GridRCNN
from mmengine.dist import barrier, master_only
from mmengine.model import MMDistributedDataParallel
from torch import no_grad

from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.checkpoint.load_model import load_initial_weights, load_weights
from mmgdv.checkpoint.metadata import ModelMetadata
from mmgdv.checkpoint.work_dir import WorkDir
from mmgdv.config.nodes import ConfigNode
from mmgdv.datasets.dataset import use_samples
from mmgdv.deploy.calibration.calibrator import Calibration
from mmgdv.engine.components import find_hook, get_last_evaluation
from mmgdv.engine.hooks import EMAHook, ProgressHook, RunCheckpointHook
from mmgdv.engine.loops import BudgetLoop
from mmgdv.engine.run_plan import RunPlan
from mmgdv.engine.runner import Runner
from mmgdv.engine.val_loop import use_fused_model
from mmgdv.evaluation.fine_tuning_report import record_scores
from mmgdv.evaluation.metrics import Evaluation
from mmgdv.evaluation.scene_threshold import select_scene_threshold
from mmgdv.optim.wrapper import MixedPrecision
from mmgdv.utils.logging import logger
from mmgdv.utils.versioning import compute_fingerprint

_DEFAULT_BEST_BY = dict(AP50=0.1, AP=0.9)  # The weights of YOLOv9's fitness function.
_write_checkpoint = master_only(Checkpoint.write)


class Trainer(Runner):
    """Trains the detector of a `RunPlan`.

    The constructor builds every component, so that config errors surface before the first step.

    Args:
        start_time: The ``time.monotonic()`` at which the time budget starts.
        initial_weights: The checkpoint that a new run starts from.
        resumed: The checkpoint that an interrupted run resumes from.

    Attributes:
        detector: The module being trained. ``model`` may be its DDP wrapper or a fused copy.
        metadata: The metadata of the next checkpoint, with the latest validation scores.
        history: The rows of the loss and validation curves.
    """

    train_loop: BudgetLoop
    optim_wrapper: MixedPrecision

    def __init__(
        self,
        plan: RunPlan,
        output_directory: WorkDir,
        start_time: float,
        initial_weights: Checkpoint | None,
        resumed: Checkpoint | None,
    ) -> None:
        super().__init__(plan.config)
        self.output_directory, self._val_samples = output_directory, plan.splits["val"]
        self.detector, self.metadata = self.model, plan.metadata
        self.calibration = Calibration.from_config(self.cfg)
        self.history = next(hook.history for hook in self.hooks if isinstance(hook, ProgressHook))
        self._resumed, self._config_text = resumed, plan.config.pretty_text
        val_labels = [(sample.key, sample.boxes, sample.gsd_m) for sample in plan.splits["val"]]
        self._val_fingerprint = compute_fingerprint(val_labels, plan.metadata.gsd_m)
        best_file = output_directory.best
        self._best_metadata = read_checkpoint(best_file).metadata if best_file.exists() else None
        self._best_evaluation: Evaluation | None = None  # Unknown until this process computes it.
        self._ema = find_hook(self, EMAHook)

        with use_samples(plan.splits):
            loop, _ = self.train_loop, self.val_loop  # These properties build the loops.
        loop.start_time = start_time
        loop.reserved_seconds = self.calibration.get_budget_seconds(loop.minutes)
        self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)
        if not resumed:
            super()._init_model_weights()
        if initial_weights:
            for note in load_initial_weights(self.detector, initial_weights, self.cfg.classes):
                logger.info(note)
        if self.distributed:
            # Grid R-CNN skips its grid head in a batch without positive proposals.
            skips_layers = isinstance(self.detector, GridRCNN)
            self.model = MMDistributedDataParallel(
                self.detector,
                forward_sync_buffers=False,
                find_unused_parameters=self.cfg.get("find_unused_parameters", skips_layers),
            )

    def register_default_hooks(self, hooks: ConfigNode) -> None:
        checkpoint_hook = RunCheckpointHook(**hooks["checkpoint"])
        super().register_default_hooks({**hooks, "checkpoint": checkpoint_hook})

    def load_or_resume(self) -> None:
        """Restore the training state. MMEngine calls this before the first step."""
        resumed, self._resumed = self._resumed, None
        if not (resumed and (state := resumed.resume_state)):
            self._reevaluate_best()  # A run may have been killed before its first last.pth.
            return
        self._load_state(resumed, state)
        self._copy_best_checkpoint(resumed)
        if state.get("val_fingerprint") != self._val_fingerprint:
            self._reevaluate_best()
            state = read_checkpoint(resumed.file).resume_state or {}  # Loading modified `state`.
            state["val_fingerprint"] = self._val_fingerprint
            barrier()  # Every rank must have read the file before it is replaced.
            _write_checkpoint(self._build_checkpoint(self.output_directory.last, state))

    def save_state(self, file: Path) -> None:
        """Write a checkpoint that training can resume from."""
        state = dict(
            weights=dict(self.detector.state_dict()),
            optimizer=self.optim_wrapper.state_dict(),
            schedulers=[scheduler.state_dict() for scheduler in self.param_schedulers or []],
            loop=self.train_loop.state_dict(),
            ema_steps=self._ema.step_count if self._ema else 0,
            history=self.history,
            val_fingerprint=self._val_fingerprint,
        )
        _write_checkpoint(self._build_checkpoint(file, state))

    def save_if_best(self) -> None:
        """Record the latest validation, and write ``best.pth`` unless an earlier one was better."""
        evaluation, best = get_last_evaluation(self.val_evaluator), self._best_metadata
        previous, self.metadata = self.metadata, self._add_scores(self.metadata, evaluation)
        if self.cfg.get("initial_classes") and self.train_loop.val_begin == 0:
            thresholds = previous.scene_threshold, self.metadata.scene_threshold
            epochs = round(self.train_loop.completed_epochs, 2)
            record_scores(self.history, self._val_samples, evaluation, epochs, thresholds)
        if best is None or self._compute_fitness(self.metadata) >= self._compute_fitness(best):
            checkpoint = self._build_checkpoint(self.output_directory.best)
            _write_checkpoint(checkpoint)
            self._best_metadata, self._best_evaluation = checkpoint.metadata, evaluation

    def evaluate_best(self) -> Evaluation:
        """Return the evaluation of ``best.pth`` on the val split."""
        barrier()  # Rank 0 may still be writing the file.
        if self._best_evaluation is None:
            weights = dict(read_checkpoint(self.output_directory.best).weights)
            with use_fused_model(self, weights), no_grad():
                for batch in self.val_dataloader:
                    self.val_evaluator.process(self.model.val_step(batch), batch)
            self.val_evaluator.evaluate(len(self.val_dataloader.dataset))
            self._best_evaluation = get_last_evaluation(self.val_evaluator)
        return self._best_evaluation

    def _init_model_weights(self) -> None:
        """Do nothing, because the constructor has initialized the weights."""

    def _load_state(self, resumed: Checkpoint, state: dict[str, Any]) -> None:
        load_weights(self.detector, replace(resumed, weights=state["weights"]))
        self.optim_wrapper.load_state_dict(state["optimizer"])
        self.train_loop.load_state_dict(state["loop"])
        for scheduler, saved in zip(self.param_schedulers or [], state["schedulers"], strict=True):
            scheduler.load_state_dict(saved)
        if self._ema:
            self._ema.averages, self._ema.step_count = dict(resumed.weights), state["ema_steps"]
        self.metadata = replace(
            self.metadata,
            threshold=resumed.metadata.threshold,
            scene_threshold=resumed.metadata.scene_threshold,
            val=resumed.metadata.val,
        )
        self.history.update(state["history"])

    def _copy_best_checkpoint(self, resumed: Checkpoint) -> None:
        """Give a run that resumes in a new directory its ``best.pth``, or else validate again."""
        if self._best_metadata is None and resumed.metadata.val:
            source = resumed.file.with_name(self.output_directory.best.name)
            best = read_checkpoint(source) if source.is_file() else None
            if best and best.config_text == resumed.config_text:
                _write_checkpoint(replace(best, file=self.output_directory.best))
                self._best_metadata = best.metadata
            else:
                self.train_loop.schedule_validation()

    def _reevaluate_best(self) -> None:
        """Update ``best.pth`` with the current resolution and its scores on the current labels."""
        if self._best_metadata is None:
            return
        evaluation, best = self.evaluate_best(), read_checkpoint(self.output_directory.best)
        metadata = self._add_scores(replace(self.metadata, epochs=best.metadata.epochs), evaluation)
        self._best_metadata = metadata
        old_values, new_values = (
            (item.gsd_m, item.scene_threshold, round(item.val.get("AP50", 0), 4))
            for item in (best.metadata, metadata)
        )
        # The calibration attachments record these values, and are stale if one has changed.
        attachments = best.attachments if old_values == new_values else {}
        barrier()  # Every rank must have read the file before it is replaced.
        _write_checkpoint(
            replace(best, metadata=metadata, config_text=self._config_text, attachments=attachments)
        )

    def _add_scores(self, metadata: ModelMetadata, evaluation: Evaluation) -> ModelMetadata:
        return replace(
            metadata,
            threshold=evaluation.scores.threshold,
            scene_threshold=select_scene_threshold(
                self._val_samples, evaluation, metadata.scene_threshold
            ),
            val=asdict(evaluation.scores),
        )

    def _compute_fitness(self, metadata: ModelMetadata) -> float:
        weights = self.cfg.get("best_by", _DEFAULT_BEST_BY)
        return sum(weight * metadata.val[name] for name, weight in weights.items())

    def _build_checkpoint(
        self, file: Path, resume_state: dict[str, Any] | None = None
    ) -> Checkpoint:
        state = {**self.detector.state_dict(), **(self._ema.averages if self._ema else {})}
        weights = {key: value.cpu() for key, value in state.items()}
        metadata = replace(self.metadata, epochs=round(self.train_loop.completed_epochs, 2))
        classes = list(self.cfg.classes)
        return Checkpoint(file, weights, classes, self._config_text, metadata, resume_state)
