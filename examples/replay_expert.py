"""Replay a scripted expert's trace in the env."""

import gymnasium as gym

import o2arc_gym
import traces

episode = traces.load("Gravity", "expert", episodes=1, seed=0)[0]
env = gym.make("O2ARC-Gravity-v0", render_mode="ansi")
env.reset(options={"input": episode.input})
print(env.render())
for action in episode.actions:
    _, reward, *_ = env.step(action)
print(*(o2arc_gym.Action(action).name.lower() for action in episode.actions), end="\n\n")
print(env.render())
print("reward", reward)
