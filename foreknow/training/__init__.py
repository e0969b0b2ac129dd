"""LoRA fine-tuning and reinforcement learning. These need the `training` extra."""
