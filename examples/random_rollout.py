"""Random actions in one env, and then in 4,096 at once."""

import gymnasium as gym

import o2arc_gym

env = gym.make("O2ARC-Tetris-v0", render_mode="ansi")
observation, info = env.reset(seed=0)
env.action_space.seed(0)
terminated = truncated = False
while not (terminated or truncated):
    action = env.action_space.sample()
    observation, reward, terminated, truncated, info = env.step(action)
    print(o2arc_gym.Action(action).name, env.render(), sep="\n")
print("reward", reward)

envs = gym.make_vec("O2ARC-DiagonalFlip-v0", num_envs=4096)
envs.reset(seed=0)
envs.action_space.seed(0)
solved_count = sum(envs.step(envs.action_space.sample())[1].sum() for _ in range(100))
print(f"{solved_count:.0f} puzzles solved by chance in 409,600 steps")
