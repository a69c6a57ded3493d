"""What a checkpoint stores, and resuming a run from one."""

import dataclasses
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import STORED, TINY, assert_same, get_weights, parse_actions, run_python
from safetensors import safe_open

import agents
import o2arc_gym
import traces
from agents.networks import checkpoints
from agents.shipped import list_shipped_agents
from agents.training import loop
from agents.training.optimizer import MuonAdam

# Earlier releases stored these in every agent's config, with any value that the user passed.
FORMERLY_SHARED_OPTIONS = {
    "returns": "auto",
    "context": 0,
    "demonstrations": 0,
    "hindsight": 3.0,
    "discount": None,
    "n_step": 2,
    "expectile": 0.7,
    "threshold": None,
    "alpha": 0.5,
}


def load_stored_run_data():
    return traces.load("Mirror", episodes=20, include_validation=True)


def sum_outputs(network, batch):
    return network(batch).sum()


def test_new_process_trains_and_loads_the_same_agent(tetris, tmp_path):
    policy = agents.train(tetris, steps=3, **TINY)
    path = tmp_path / "agent.safetensors"
    policy.save(path)
    code = (
        "import agents, traces; data = traces.load('Tetris', episodes=20)\n"
        f"for policy in agents.load({str(path)!r}), agents.train(data, steps=3, **{TINY}):\n"
        "    print(policy.decide(data[0].observations).logits.tolist())"
    )
    expected = str(policy.decide(tetris[0].observations).logits.tolist())
    assert run_python(code).splitlines() == [expected, expected]
    reseeded = agents.train(tetris, steps=3, seed=1, **TINY)
    assert (
        get_weights(reseeded)["encoder.summary"] != get_weights(policy)["encoder.summary"]
    ).any()


def train_until_interrupt(monkeypatch, step_count, data, **options):
    """Train with a save after every step, and raise KeyboardInterrupt after ``step_count``."""
    original_step = MuonAdam.step
    remaining_steps = iter(range(step_count))

    def step_or_interrupt(*arguments):
        if next(remaining_steps, None) is None:
            raise KeyboardInterrupt
        original_step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_SAVE_SECONDS", -1)
        patch.setattr(MuonAdam, "step", step_or_interrupt)
        agents.train(data, **options)


def test_resumed_run_has_the_weights_of_an_uninterrupted_run(tetris, tmp_path, monkeypatch):
    options = {"steps": 8, "resume": tmp_path / "run", **TINY}
    train_until_interrupt(monkeypatch, 5, tetris, **options)
    train_until_interrupt(monkeypatch, 2, tetris, **options)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_LOG_STEPS", 1)
        resumed = agents.train(tetris, log_dir=tmp_path / "resumed_log", **options)
    assert next((tmp_path / "resumed_log").iterdir()).read_bytes().count(b"loss/action") == 1
    uninterrupted = agents.train(tetris, steps=8, log_dir=tmp_path / "log", **TINY)
    assert_same(get_weights(resumed), get_weights(uninterrupted))
    (log_path,) = (tmp_path / "log").iterdir()
    assert b"loss/action" in log_path.read_bytes()


def test_resume_rejects_a_run_with_other_settings_data_or_hardware(tetris, tmp_path, monkeypatch):
    initial_policy = agents.train(tetris, steps=1, **TINY)
    other_policy = agents.train(tetris, steps=2, **TINY)
    frozen_policy = agents.train(tetris, steps=1, **TINY)
    frozen_policy.network.decoder.requires_grad_(False)
    options = {"data": tetris, "steps": 2, "start_from": initial_policy, **TINY}
    options["resume"] = tmp_path / "run"
    agents.train(**options)
    relabelled = [dataclasses.replace(episode, task_id="other") for episode in tetris]
    changes = {
        "seed": {"seed": 1},
        "agent": {"agent": "bc"},
        "returns": {"returns": "reward"},
        "task_features": {"task_features": False, "start_from": None},
        "data was": {"data": tetris[1:]},
        "data with its task ids": {"data": relabelled},
        "starting point": {"start_from": other_policy},
        "frozen part": {"start_from": frozen_policy},
    }
    for cause, change in changes.items():
        with pytest.raises(ValueError, match=f"belongs to a run whose {cause}"):
            agents.train(**options | change)
    agents.train(**options)
    for cause, module, name, value in (
        ("number of threads", torch, "get_num_threads", 99),
        ("precision", loop, "has_bfloat16", not loop.has_bfloat16(torch.device("cpu"))),
    ):
        monkeypatch.setattr(module, name, lambda *_, value=value: value)
        with pytest.raises(ValueError, match=f"belongs to a run whose {cause}"):
            agents.train(**options)


def test_saved_agent_excludes_real_test_pairs_from_its_data_and_prompt(tetris, tmp_path):
    task_ids = ["l6ab7fu64lvutswrtbk", "l6acmlt1nkjxwh68ah", "l6abdiipodvgey6tbdf"]
    tasks = o2arc_gym.load_tasks(task_ids)

    def count_excluded_pairs(policy):
        path = tmp_path / "agent"
        policy.save(path, overwrite=True)
        return o2arc_gym.evaluate(agents.load(path), "ARC", tasks=task_ids, max_steps=1).left_out

    options = {"steps": 1, "demonstrations": 2, **TINY}
    real_episodes = [
        traces.Episode.from_puzzle(puzzle, o2arc_gym.plan(*puzzle), "planned")
        for puzzle in tasks[0].train
    ]
    real_episodes.append(
        traces.Episode.from_puzzle(tasks[0].test[0], parse_actions("end"), "scripted")
    )
    generated_policy = agents.train(tetris, **options)
    real_policy = agents.train(real_episodes, **options)
    fine_tuned = agents.train(tetris, start_from=real_policy, **options)
    prompted = fine_tuned.prompted_with([tuple(tasks[1].test[0])])
    assert count_excluded_pairs(generated_policy) == 0
    assert count_excluded_pairs(prompted) == 2
    assert count_excluded_pairs(real_policy) == 1
    assert count_excluded_pairs(fine_tuned) == 1


def test_checkpoint_stores_the_recipes_of_the_dataset(tmp_path):
    data = traces.load("Gravity", episodes=2, sizes=np.array([7, 8]), seed=np.int64(1))
    options = {"steps": np.int64(1), "seed": np.int64(2), **TINY}
    policy = agents.train(data, resume=tmp_path / "run", **options)
    policy.save(tmp_path / "agent")
    trained_on = agents.load(tmp_path / "agent").trained_on
    assert trained_on == policy.trained_on
    assert [recipe["kwargs"]["size"] for recipe in trained_on["recipes"]] == [7, 8]


@pytest.mark.parametrize("version", [1, 2])
def test_stored_agent_of_each_format_version_solves_its_task(version):
    policy = agents.load(STORED / f"agent-{version}.safetensors")
    assert o2arc_gym.evaluate(policy, "Mirror", 20, max_steps=5).success_rate == 1
    data = traces.load("Mirror", episodes=100, include_validation=True)
    assert_same(policy.seen, None if version == 1 else data.fingerprints())


def test_start_from_warns_if_the_agent_has_no_fingerprints(tetris):
    old_policy = agents.load(STORED / "agent-1.safetensors")
    options = {**vars(old_policy.config), "steps": 1}
    with pytest.warns(UserWarning, match="does not store the real test pairs"):
        policy = agents.train(tetris, start_from=old_policy, **options)
    assert_same(policy.seen, tetris.fingerprints())


def test_resume_file_of_format_version_1_resumes(tmp_path):
    data = load_stored_run_data()
    options = {"steps": 8, **TINY}
    resume_path = shutil.copy(STORED / "agent-1.resume", tmp_path)  # Saved after five steps.
    with (
        pytest.raises(ValueError, match="task_features was True"),
        pytest.warns(match="has format version 1"),
    ):
        agents.train(data, resume=resume_path, task_features=False, **options)
    with pytest.warns(UserWarning, match="does not store .*starting point"):
        resumed = agents.train(data, resume=resume_path, **options)
    expected = agents.train(data, **options).decide(data[0].observations).logits
    np.testing.assert_allclose(resumed.decide(data[0].observations).logits, expected, atol=0.05)


def add_formerly_shared_options(path, kind, section):
    tensors, metadata = checkpoints.read_checkpoint(path, kind)
    metadata[section] = FORMERLY_SHARED_OPTIONS | metadata[section]
    checkpoints.write_checkpoint(path, kind, tensors, metadata, overwrite=True)


@pytest.mark.parametrize("agent", ["dt", "bc", "direct", "iql", "cql"])
def test_files_with_other_algorithms_options_load_and_resume(tetris, agent, tmp_path, monkeypatch):
    options = {"agent": agent, "steps": 3, **TINY}
    expected = agents.train(tetris, **options)
    expected.save(tmp_path / "agent")
    add_formerly_shared_options(tmp_path / "agent", "an agent", "config")
    assert agents.load(tmp_path / "agent").config == expected.config

    options["resume"] = tmp_path / "run"
    train_until_interrupt(monkeypatch, 2, tetris, **options)
    add_formerly_shared_options(tmp_path / "run", "training in progress", "run")
    assert_same(get_weights(agents.train(tetris, **options)), get_weights(expected))


def test_fit_rejects_a_resume_file_whose_custom_run_has_an_extra_key(tmp_path):
    def fit_network(run):
        network = torch.nn.LayerNorm(2)
        agents.fit(
            network, sum_outputs, lambda _: torch.eye(2), 1, resume=tmp_path / "run", run=run
        )

    fit_network({"alpha": 1})
    with pytest.raises(ValueError, match="whose alpha was 1"):
        fit_network({})


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: data[:-9], lambda data: data[:-4] + b"abcd", lambda _: b"\x80\x04K\x01."],
    ids=["truncated", "overwritten", "pickle"],
)
def test_load_rejects_a_corrupt_checkpoint(tmp_path, corrupt_bytes):
    (tmp_path / "agent").write_bytes(corrupt_bytes(list_shipped_agents()["Tetris"].read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        agents.load(tmp_path / "agent")


def rewrite_tensor(path, name, transform):
    """Replace one tensor of a file, and keep its metadata and so its checksum."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load(path.read_bytes())
    tensors[name] = transform(tensors[name])
    path.write_bytes(safetensors.torch.save(tensors, metadata))


def resume_stored_run(path):
    with pytest.warns(UserWarning, match="has format version 1"):
        agents.train(load_stored_run_data(), resume=path, steps=8, **TINY)


@pytest.mark.parametrize(
    "transform",
    [
        lambda tensor: tensor.view(torch.int32 if tensor.is_floating_point() else torch.uint64),
        lambda tensor: tensor[None],
    ],
    ids=["dtype", "shape"],
)
@pytest.mark.parametrize(
    ("file_name", "tensor_name", "load"),
    [
        ("agent-1.safetensors", "summary", agents.load),
        ("agent-2.safetensors", "encoder.summary", agents.load),
        ("agent-2.safetensors", "seen", agents.load),
        ("network-2.safetensors", "stem.bias", agents.pretrained.load),
        ("agent-1.resume", "summary", resume_stored_run),
        ("agent-1.resume", "optimizer.mean.summary", resume_stored_run),
    ],
)
def test_load_rejects_equal_bytes_with_another_dtype_or_shape(
    tmp_path, file_name, tensor_name, load, transform
):
    path = tmp_path / file_name
    shutil.copyfile(STORED / file_name, path)
    rewrite_tensor(path, tensor_name, transform)
    with pytest.raises(ValueError, match=r"damaged.*tensor '.*' is torch\..*; expected torch\."):
        load(path)


def test_half_precision_weights_load_unless_their_dtype_is_changed(tmp_path):
    policy = agents.load(STORED / "agent-2.safetensors")
    policy.network.half()
    path = tmp_path / "half.safetensors"
    policy.save(path)
    assert agents.load(path).network.encoder.summary.equal(policy.network.encoder.summary.float())
    rewrite_tensor(path, "encoder.summary", lambda tensor: tensor.view(torch.bfloat16))
    with pytest.raises(ValueError, match="checksum differs"):
        agents.load(path)


def test_resume_rejects_a_network_with_equal_values_and_another_dtype(tmp_path):
    def fit_network(dtype):
        network = torch.nn.LayerNorm(2, dtype=dtype)
        batch = torch.eye(2, dtype=dtype)
        agents.fit(network, sum_outputs, lambda _: batch, 1, resume=tmp_path / "run")

    fit_network(torch.float32)
    with pytest.raises(ValueError, match=r"is torch\.float32 .*; expected torch\.float64"):
        fit_network(torch.float64)
