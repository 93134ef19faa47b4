"""Train a verifier's adapter. An interrupted run resumes from its last checkpoint."""

import argparse
from pathlib import Path

import torch

from training.train import RECIPES, train

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("--steps", type=int, help="steps of 32 pairs (default: the recipe's)")
    parser.add_argument("--rate", type=float, help="the peak learning rate (default: the recipe's)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--checkpoints", type=Path, default=ROOT / ".training", help="default: %(default)s")
    parser.add_argument(
        "--output", type=Path, default=ROOT / "src/askonce/models/adapters", help="default: %(default)s"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.set_flush_denormal(True)
    recipe = RECIPES[arguments.name]
    for folder in (arguments.checkpoints, arguments.output):
        folder.mkdir(parents=True, exist_ok=True)
    train(
        recipe._replace(steps=arguments.steps or recipe.steps, rate=arguments.rate or recipe.rate),
        arguments.seed,
        arguments.checkpoints / f"{arguments.name}-{arguments.seed}.pt",
        arguments.output / f"{arguments.name}.safetensors",
    )


if __name__ == "__main__":
    main()
