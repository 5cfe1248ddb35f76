"""What the profile, the metrics and the plots compute."""
