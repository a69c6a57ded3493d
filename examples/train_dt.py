"""Train a Decision Transformer with PnP, score it, and play one puzzle with it."""

import gymnasium as gym

import agents
import o2arc_gym
import traces

data = traces.load("DiagonalFlip", "expert", episodes=10_000, seed=0)
policy = agents.train(data, agent="dt", pnp=True, steps=300, seed=0, progress=True)
print(o2arc_gym.evaluate(policy, "O2ARC-DiagonalFlip-v0", episodes=500))

env = gym.make("O2ARC-DiagonalFlip-v0", split="test")
observation, _ = env.reset(seed=0)
history, terminated, truncated = None, False, False
while not (terminated or truncated):
    action, history = policy.predict(observation, history)
    observation, reward, terminated, truncated, _ = env.step(action)
    print(o2arc_gym.Action(action).name)
print("reward", reward)
