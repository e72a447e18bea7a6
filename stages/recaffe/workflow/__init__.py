"""What ties the stages to DVC, Hydra and MLflow."""
