"""The Models page's tabs on one trained model."""
