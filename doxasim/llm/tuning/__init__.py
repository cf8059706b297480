"""LoRA adapters, one for each opinion level: their messages, labels and training."""
