"""PPO from Stable-Baselines3 learns DiagonalFlip, with a generic network and a dense reward."""

import argparse

from stable_baselines3 import PPO

import o2arc_gym
from agents.sb3 import ConvExtractor, GridExtractor, make_vec_env
from o2arc_gym.wrappers import DenseReward

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("timesteps", type=int, nargs="?", default=200_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--sparse", action="store_true", help="reward only the correct submission")
parser.add_argument(
    "--turns", action="store_true", help="compare the grid with the input's symmetries"
)
options = parser.parse_args()

wrappers = [] if options.sparse else [DenseReward]
keys = ["grid", "input", "selection", "cursor", "pen", "mode"]  # the task needs no held piece
envs = make_vec_env(
    "O2ARC-DiagonalFlip-v0", n_envs=256, max_episode_steps=12, keys=keys, wrappers=wrappers
)
extractor = GridExtractor if options.turns else ConvExtractor
model = PPO(
    "MultiInputPolicy",
    envs,
    policy_kwargs={"features_extractor_class": extractor, "net_arch": [64]},
    n_steps=16,
    batch_size=512,
    n_epochs=3,
    learning_rate=2e-3,
    gamma=0.9,
    ent_coef=0.01,
    seed=options.seed,
)
model.learn(options.timesteps)
print(o2arc_gym.evaluate(model, "O2ARC-DiagonalFlip-v0", episodes=2000))
