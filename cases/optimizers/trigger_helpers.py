"""What the triggers of several files share."""

OPTIMIZER = "torch.optim.Optimizer"
ADAMS = ["torch.optim.Adam", "torch.optim.AdamW"]
