"""Steps per second of one run. It works on every release, and prints a figure for each case.

Usage: python benchmarks/subclass_step.py built-in|subclass AGENT,ENV,STEPS...

`dqn` is the plain algorithm, which was 0.2's default, and `steady-dqn` has today's defaults.
"""

import sys
import tempfile

import leadline


class MyDQN(leadline.DQN):
    pass


class MyPriorDQN(leadline.PriorDQN):
    pass


class MyScoutDQN(leadline.ScoutDQN):
    pass


if __name__ == "__main__":
    subclasses = {"dqn": MyDQN, "prior-dqn": MyPriorDQN, "scout-dqn": MyScoutDQN}
    for case in sys.argv[2:]:
        name, env, steps = case.split(",")
        preset = "plain" if name == "dqn" and "plain" in leadline.describe()["presets"] else None
        name = name.removeprefix("steady-")
        agent = subclasses.get(name, name) if sys.argv[1] == "subclass" else name
        with tempfile.TemporaryDirectory() as store:
            options = {"out": store, "workers": 1, "progress": False}
            done = leadline.run(agent, env, preset=preset, steps=int(steps), **options)
        print(done.env_steps / done.train_seconds)
