"""The decoders, as `torch.nn.Module`s."""
