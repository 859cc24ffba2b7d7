"""The torch.compile backend. Nothing else in the package imports PyTorch."""
