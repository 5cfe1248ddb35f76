"""What all three estimators share: distances, blocks of rows and statistics."""
