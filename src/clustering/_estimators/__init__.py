"""The scikit-learn contract: parameters, validation and fitted attributes."""
