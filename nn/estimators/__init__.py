"""scikit-learn's multilayer perceptrons, on compiled training steps."""

from nn.extras import needs

with needs("sklearn", "nn.estimators"):
    from nn.estimators.classifier import MLPClassifier
    from nn.estimators.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
