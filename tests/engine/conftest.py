import pytest


@pytest.fixture
def skip_figures(monkeypatch):
    """Do not plot a run's figures, which takes longer than a short run's steps."""
    for name in ("plot_predictions", "plot_training_curves"):
        monkeypatch.setattr(f"mmgdv.engine.train.{name}", lambda *args: None)
