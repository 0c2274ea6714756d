"""Reinforcement learning on MMAD's questions. It needs `pip install trl`.

Usage: grpo.py MODEL STEPS
"""

import sys

import torch
from trl import GRPOConfig, GRPOTrainer

import mmad_tasks
from mmad_tasks.rewards import choice_reward

trainer = GRPOTrainer(
    model=sys.argv[1],
    train_dataset=mmad_tasks.load_dataset("mmad"),
    reward_funcs=choice_reward,
    args=GRPOConfig(
        output_dir="grpo",
        max_steps=int(sys.argv[2]),
        per_device_train_batch_size=4,
        num_generations=4,
        max_completion_length=32,
        bf16=torch.cuda.is_available(),
    ),
)
trainer.train()
